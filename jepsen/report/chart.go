package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// The plot's size, in the units of the SVG.
const (
	plotWidth  = 1000
	plotHeight = 160
	rowHeight  = 18
	maxBins    = 200
)

type chart struct {
	Title  string
	Height float64
	Legend []legend
	Boxes  []box
	Lines  []line
	XTicks []tick
	YTicks []tick
	Faults []band
}

type (
	legend struct{ Class, Label string }
	line   struct{ Class, Path string }
	tick   struct {
		At    float64
		Label string
	}
	box struct {
		Class      string
		X, Y, W, H float64
	}
	band struct {
		history.Fault
		Number int
		X, W   float64
	}
)

// ViewHeight returns the height including the fault labels above the plot and the time axis below it.
func (c chart) ViewHeight() float64 { return c.Height + 44 }

// timeline is the x axis that the charts share.
type timeline struct {
	length, bin time.Duration
}

func newTimeline(h *history.History) timeline {
	length := max(h.End, time.Second)
	return timeline{length, max(100*time.Millisecond, length/maxBins)}
}

func (t timeline) computeX(at time.Duration) float64 {
	return math.Round(float64(min(at, t.length))/float64(t.length)*plotWidth*10) / 10
}

func (t timeline) buildFaultBands(faults []history.Fault) []band {
	bands := make([]band, len(faults))
	for i, fault := range faults {
		bands[i] = band{fault, i + 1, t.computeX(fault.Start), t.computeX(fault.End - fault.Start)}
	}
	return bands
}

func (t timeline) newChart(h *history.History, title string, height float64, legend ...legend) chart {
	c := chart{Title: title, Height: height, Legend: legend, Faults: t.buildFaultBands(h.Faults)}
	step := roundUpToTickStep(t.length.Seconds() / 12)
	for i := 0.0; i*step <= t.length.Seconds(); i++ {
		c.XTicks = append(c.XTicks, tick{i * step / t.length.Seconds() * plotWidth, fmt.Sprintf("%.4g s", i*step)})
	}
	return c
}

// binAttempts groups the attempts into bins by their end time.
func (t timeline) binAttempts(h *history.History) [][]history.Attempt {
	bins := make([][]history.Attempt, t.length/t.bin+1)
	for _, a := range h.Attempts {
		i := min(a.End, t.length) / t.bin
		bins[i] = append(bins[i], a)
	}
	return bins
}

func selectCSSClass(a history.Attempt) string {
	switch {
	case a.Verdict.Allowed:
		return "pass"
	case a.Result == history.Decided || a.Result == history.IDReused:
		return "fail"
	case a.Result == history.Uncharged:
		return "uncharged"
	}
	return "unknown"
}

func (t timeline) buildThroughputChart(h *history.History) chart {
	c := t.newChart(h, "Responses per second", plotHeight, legend{"pass", "admitted"}, legend{"fail", "denied"},
		legend{"uncharged", "error, not charged"}, legend{"unknown", "error, may have charged"})
	bins, maxBinSize := t.binAttempts(h), 1
	for _, bin := range bins {
		maxBinSize = max(maxBinSize, len(bin))
	}
	step := roundUpToTickStep(float64(maxBinSize) / t.bin.Seconds() / 4)
	steps := math.Ceil(float64(maxBinSize) / t.bin.Seconds() / step)
	for i := 0.0; i <= steps; i++ {
		c.YTicks = append(c.YTicks, tick{plotHeight * (1 - i/steps), fmt.Sprint(i * step)})
	}
	for i, bin := range bins {
		heights := map[string]float64{}
		for _, a := range bin {
			heights[selectCSSClass(a)] += plotHeight / t.bin.Seconds() / (step * steps)
		}
		top := float64(plotHeight)
		for _, series := range c.Legend {
			if height := heights[series.Class]; height > 0 {
				top -= height
				c.Boxes = append(c.Boxes,
					box{series.Class, t.computeX(time.Duration(i) * t.bin), top, t.computeX(t.bin) * 0.9, height})
			}
		}
	}
	return c
}

func (t timeline) buildLatencyChart(h *history.History) chart {
	c := t.newChart(h, "Time to a verdict", plotHeight, legend{"median", "median"}, legend{"slowest", "slowest"})
	labels := []string{"0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"}
	decades := float64(len(labels) - 1)
	for i, label := range labels {
		c.YTicks = append(c.YTicks, tick{plotHeight * (1 - float64(i)/decades), label})
	}
	var paths [2]strings.Builder
	// A bin without a verdict interrupts the line. Each segment starts with a zero-length stroke, which draws a dot.
	pathFormat := "M%.1f %.1fh0"
	for i, bin := range t.binAttempts(h) {
		var latencies []time.Duration
		for _, a := range bin {
			if a.Result == history.Decided {
				latencies = append(latencies, a.End-a.Start)
			}
		}
		if len(latencies) == 0 {
			pathFormat = "M%.1f %.1fh0"
			continue
		}
		slices.Sort(latencies)
		for series, latency := range []time.Duration{latencies[len(latencies)/2], latencies[len(latencies)-1]} {
			level := min(max(math.Log10(latency.Seconds()*1e4)/decades, 0), 1)
			fmt.Fprintf(&paths[series], pathFormat, t.computeX(time.Duration(i)*t.bin+t.bin/2), plotHeight*(1-level))
		}
		pathFormat = "L%.1f %.1f"
	}
	c.Lines = []line{{"median", paths[0].String()}, {"slowest", paths[1].String()}}
	return c
}

func (t timeline) buildRoleChart(h *history.History) chart {
	rows := map[string][]box{}
	for _, poll := range h.Polls {
		for _, node := range poll.Nodes {
			class := "unready"
			switch {
			case node.Role == api.RoleUnreachable || node.StateDigest != "":
				continue
			case node.Role == api.RoleLeader:
				class = "leader"
			case node.Ready:
				class = "follower"
			}
			// A status is drawn until the next one, for at most two polling intervals.
			row, x, statusWidth := rows[node.Name], t.computeX(poll.Start), t.computeX(200*time.Millisecond)
			if last := len(row) - 1; last >= 0 && row[last].Class == class && row[last].X+row[last].W >= x {
				row[last].W = min(x+statusWidth, plotWidth) - row[last].X
			} else {
				rows[node.Name] = append(row,
					box{Class: class, X: x, W: min(statusWidth, plotWidth-x), H: rowHeight - 4})
			}
		}
	}
	c := t.newChart(h, "Role reported by each node (blank: no response)", float64(rowHeight*len(rows)),
		legend{"leader", "leader"}, legend{"follower", "follower"}, legend{"unready", "not ready"})
	for i, name := range slices.Sorted(maps.Keys(rows)) {
		c.YTicks = append(c.YTicks, tick{(float64(i) + 0.5) * rowHeight, name})
		for _, b := range rows[name] {
			b.Y = float64(i*rowHeight + 2)
			c.Boxes = append(c.Boxes, b)
		}
	}
	return c
}

// roundUpToTickStep returns the smallest number of the form 1, 2 or 5 times a power of ten that is at least value.
func roundUpToTickStep(value float64) float64 {
	magnitude := math.Pow(10, math.Floor(math.Log10(value)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*magnitude >= value {
			return factor * magnitude
		}
	}
	return 10 * magnitude
}
