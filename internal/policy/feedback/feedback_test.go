package feedback_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

const scale, absent = feedback.FullShare, feedback.MetricAbsent

var latencyController = feedback.Controller{
	Bands: [3]feedback.Band{
		{RelaxBelow: 300 * scale, TightenAbove: 600 * scale},
	},
	Floor:        scale / 20,
	IntervalMs:   10_000,
	RelaxAfterMs: 30_000,
}

// simulation runs a controller against a modeled backend in steps of one second. Callers sendReports as
// much as the rule allows, which is 1,000 requests per second at FullShare.
type simulation struct {
	controller       feedback.Controller
	state            feedback.State
	nowMs            int64
	backlog, latency float64
	noise            *rand.Rand
}

// run returns the admitted rate, and the latency, of each second.
func (sim *simulation) run(seconds int, capacity float64) (rates, latencies []float64) {
	for range seconds {
		rate := 1000 * float64(sim.controller.Share(sim.state)) / scale
		// Latency rises steeply near saturation. Beyond it a backlog accumulates, bounded by client
		// timeouts. The reported latency is smoothed and noisy.
		sim.backlog = min(max(0, sim.backlog+rate-capacity), 10*capacity)
		actual := 50/max(0.02, 1-rate/capacity) + 1000*sim.backlog/capacity
		sim.latency += (actual - sim.latency) / 3
		if sim.nowMs += 1000; sim.nowMs%2000 == 0 {
			reported := sim.latency * (0.95 + sim.noise.Float64()/10)
			sim.state = sim.controller.Step(sim.state, feedback.Report{int64(reported * scale), absent, absent},
				sim.nowMs)
		}
		rates, latencies = append(rates, rate), append(latencies, actual)
	}
	return rates, latencies
}

func TestClosedLoopConvergesWithoutOscillating(t *testing.T) {
	for capacity := 100.0; capacity <= 1000; capacity += 37 {
		t.Run(fmt.Sprint(capacity), func(t *testing.T) {
			sim := simulation{
				controller: latencyController,
				nowMs:      1e12,
				noise:      rand.New(rand.NewPCG(1, uint64(capacity))),
			}
			// The second capacity drop starts from a controller that has converged on the first.
			for _, capacity := range []float64{capacity, capacity * 0.7} {
				sim.run(900, capacity)
				rates, latencies := sim.run(1800, capacity)
				if low, high := slices.Min(rates), slices.Max(rates); high > low*1.02 || low < capacity*0.8 ||
					slices.Max(latencies) > 640 {
					t.Fatalf("capacity %.0f: the rate is %.0f to %.0f, and latency up to %.0f ms",
						capacity, low, high, slices.Max(latencies))
				}
			}
			if rates, _ := sim.run(600, 5000); rates[599] != 1000 || !slices.IsSorted(rates[20:]) {
				t.Fatalf("the rate recovered to %.0f, expected a monotonic rise to 1000", rates[599])
			}
		})
	}
}

func TestMissingAndPartialReportsDoNotRaiseShare(t *testing.T) {
	c, nowMs := latencyController, int64(1e12)
	c.Bands[1] = feedback.Band{RelaxBelow: scale / 100, TightenAbove: scale / 10}
	var s feedback.State
	sendReports := func(times int, gapMs int64, report feedback.Report) int64 {
		for range times {
			nowMs += gapMs
			s = c.Step(s, report, nowMs)
		}
		return c.Share(s)
	}
	for _, step := range []struct {
		name             string
		actual, expected int64
	}{
		{"a burst of reports", sendReports(50, 1, feedback.Report{absent, scale, absent}), scale * 3 / 4},
		{"sustained errors", sendReports(50, 10_000, feedback.Report{absent, scale, absent}), c.Floor},
		{"healthy reports with gaps", sendReports(50, 60_000, feedback.Report{0, 0, absent}), c.Floor},
		{"reports without the error rate", sendReports(50, 10_000, feedback.Report{0, absent, absent}), c.Floor},
		{"reports within the band", sendReports(50, 10_000, feedback.Report{400 * scale, 0, absent}), c.Floor},
		{"a short healthy period", sendReports(3, 10_000, feedback.Report{0, 0, absent}), c.Floor},
		{"a long healthy period", sendReports(50, 10_000, feedback.Report{0, 0, absent}), scale},
	} {
		if step.actual != step.expected {
			t.Errorf("after %s the share is %d, expected %d", step.name, step.actual, step.expected)
		}
	}
}
