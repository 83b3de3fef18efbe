package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorumgate/quorumgate/benchmarks/redisgate"
	"github.com/quorumgate/quorumgate/internal/loadgen"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func TestMain(m *testing.M) {
	serveFrontIfRequested()
	m.Run()
}

func TestProductImportsNoRedisClient(t *testing.T) {
	holdsRedis := func(program string) bool {
		output, err := exec.Command("go", "list", "-deps", program).Output()
		if err != nil {
			t.Fatal(err)
		}
		return bytes.Contains(output, []byte("github.com/redis/"))
	}
	if product, comparison := holdsRedis("../../cmd/quorumgate"), holdsRedis("."); product || !comparison {
		t.Errorf("go-redis is in the product: %v; in the comparison: %v", product, comparison)
	}
}

// newSmallRunner has one short round, and nodes whose timeouts tolerate a busy machine.
func newSmallRunner(t *testing.T) *runner {
	r := &runner{report: &report{}, progress: io.Discard, options: &options{
		rounds: 1, size: sizeStep, window: time.Second, binary: clustertest.BuildBinary(t), dir: t.TempDir(),
		serveFlags: []string{"--deadline", "30s", "--election-timeout", "1s"},
	}}
	t.Cleanup(func() {
		r.cleanUp()
		if left, err := os.ReadDir(r.dir); err != nil || len(left) != 0 || len(r.report.Failures) > 0 {
			t.Errorf("left behind: %v (%v); failures: %q", left, err, r.report.Failures)
		}
	})
	return r
}

func requireProgram(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not installed", program)
	}
}

// expectDecisions sends a fixed number of calls, so that the machine's speed does not matter.
func expectDecisions(t *testing.T, r *runner, s setup, loads ...traffic) {
	t.Helper()
	for _, traffic := range loads {
		traffic.workers = 2
		tested := newVariant("", s, traffic)
		if err := r.openVariant(t.Context(), tested); err != nil {
			t.Fatal(err)
		}
		if actual, err := tested.applyLoad(t.Context(), loadgen.Options{Calls: 10}); err != nil || actual.Calls != 10 {
			t.Errorf("%+v on %+v: %d calls (%v)", traffic, s, actual.Calls, err)
		}
	}
}

func TestRedisServesEveryLoad(t *testing.T) {
	requireProgram(t, redisgate.Program)
	r := newSmallRunner(t)
	expectDecisions(t, r, setup{product: durableRedis}, traffic{}, batches)
	expectDecisions(
		t,
		r,
		setup{product: volatileRedis},
		traffic{},
		goClient,
		traffic{library: true, autopipeline: true},
	)
}

func TestQuorumgateServesEveryLoad(t *testing.T) {
	r, s := newSmallRunner(t), setup{gate: true, tls: true, rules: true}
	expectDecisions(t, r, s, traffic{}, batches, goClient, traffic{toFollower: true},
		traffic{credential: apiKey}, traffic{credential: jwtToken}, traffic{credential: apiKey, chatBody: true})
	requireProgram(t, "nginx")
	expectDecisions(t, r, s, traffic{credential: apiKey, throughNginx: true})
}

func TestEveryCommandIsTimed(t *testing.T) {
	r := newSmallRunner(t)
	if err := r.measureCommands(t.Context()); err != nil || len(r.report.Rows) != 7 {
		t.Errorf("actual %+v (%v)", r.report.Rows, err)
	}
}

// scriptedSystem returns the verdicts that a test specifies.
type scriptedSystem loadgen.FuncTarget

func (s scriptedSystem) buildTarget(context.Context, traffic) (loadgen.Target, error) {
	return loadgen.FuncTarget(s), nil
}
func (scriptedSystem) listPIDs() []int { return nil }
func (scriptedSystem) fetchStateSummary(context.Context) (stateSummary, error) {
	return stateSummary{}, nil
}
func (scriptedSystem) stop() {}

func TestVariantsAlternateAndFailedOneIsExcluded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &runner{options: &options{rounds: 3}, report: &report{}, progress: io.Discard, systems: map[setup]system{}}
		var order []byte
		scripted := func(name string, allowed bool) *variant {
			r.systems[setup{label: name}] = scriptedSystem(func(loadgen.DecisionID) (bool, error) {
				order = append(order, name[0])
				time.Sleep(time.Millisecond)
				return allowed, nil
			})
			return newVariant(name, setup{label: name}, traffic{workers: 1})
		}
		a, denying, c := scripted("a", true), scripted("b", false), scripted("c", true)
		r.runRounds(t.Context(), trialTiming{time.Second, time.Second, time.Second}, a, denying, c)
		r.addRatio(throughput, denying, a, nil)
		r.addRatio(throughput, c, a, nil)
		if actual := string(
			slices.Compact(order),
		); actual != "abcac" || len(r.report.Failures) != 1 ||
			len(r.report.Rows) != 1 {
			t.Errorf("the order is %s, and the report %+v", actual, r.report)
		}
	})
}

func TestReportEvaluatesTargetsOnTotals(t *testing.T) {
	r := &runner{suite: "s", report: &report{}, progress: io.Discard}
	measured := func(name string, p50 float64, passes ...int64) *variant {
		s := &variant{Name: name}
		for _, n := range passes {
			s.Trials = append(s.Trials, trial{CPUSeconds: 1, Summary: loadgen.Summary{
				Seconds:            1,
				Counts:             loadgen.Counts{Pass: n},
				DecisionsPerSecond: float64(n),
				Latency:            loadgen.Latency{P50: p50},
			}})
		}
		return s
	}
	ours, peer := measured("ours", 2, 3000, 1000), measured("peer", 1, 1000, 1000)
	r.addRatio(throughput, ours, peer, []float64{2, 2.5})
	r.addRatio(medianLatency, ours, peer, []float64{1.5})
	r.addPause("ever", trial{LongestGapMs: 12})
	var printed strings.Builder
	r.report.print(&printed, true)
	for _, expected := range []string{
		"| ours | 2,000/s | peer | 1,000/s | 2.00× | 1.00–3.00 | ≥ 2× met, ≥ 2.5× MISSED | 500.0 against 1000.0 | 0 |",
		"| 2 ms | peer | 1 ms | 2.00× | 2.00–2.00 | ≤ 1.5× MISSED |",
		"| ≤ 50 ms met |",
	} {
		if !strings.Contains(printed.String(), expected) {
			t.Errorf("no %q in:\n%s", expected, printed.String())
		}
	}
}
