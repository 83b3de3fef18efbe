package metrics

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy"
)

var baseLabel = &fsm.Label{Tier: "free", Limit: "base"}

func newVerdict(principal string, label *fsm.Label, allowed bool) admission.Decision {
	return admission.Decision{
		Request: admission.Request{TenantID: "acme", PrincipalID: principal},
		Outcome: admission.Outcome{Result: &fsm.Result{Verdict: fsm.Verdict{Allowed: allowed, Label: label}}},
	}
}

func newErrorDecision(err *admission.Error) admission.Decision {
	return admission.Decision{Outcome: admission.Outcome{Err: err}}
}

// sumSeries sums the series of a counter that have the labels, given as "name=value".
func sumSeries(t *testing.T, m *Metrics, name string, labels ...string) (sum float64) {
	t.Helper()
	families, err := m.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, metric := range family.Metric {
			hasLabel := map[string]bool{}
			for _, label := range metric.Label {
				hasLabel[label.GetName()+"="+label.GetValue()] = true
			}
			matches := family.GetName() == namePrefix+name
			for _, label := range labels {
				matches = matches && hasLabel[label]
			}
			if matches {
				sum += metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func TestEveryOutcomeIsCountedOnce(t *testing.T) {
	m := New()
	var mu sync.Mutex
	expected := map[string]float64{}
	var callers sync.WaitGroup
	for seed := range uint64(4) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			// More labels than maxBufferedKeys, and equal ones at different addresses.
			var labels []*fsm.Label
			for i := range 3 * maxBufferedKeys {
				wouldDeny := []string{"", "a", "a,b"}[i%3]
				labels = append(labels, &fsm.Label{Tier: "free", Limit: fmt.Sprint("l", i%10), WouldDeny: wouldDeny})
			}
			for range 50 {
				var decisions []admission.Decision
				var counted []string
				for range random.IntN(200) {
					switch label := labels[random.IntN(len(labels))]; random.IntN(8) {
					case 0:
						decisions = append(decisions, newErrorDecision(nil))
						counted = append(counted, "exempt_requests_total")
					case 1:
						decisions = append(decisions, newErrorDecision(admission.ErrInvalidCost))
						counted = append(counted, "invalid_requests_total")
					case 2, 3:
						decisions = append(decisions, newErrorDecision(admission.ErrOverloaded))
						counted = append(counted, "decisions_total outcome=ERROR", "errors_total cause=overloaded",
							"decision_duration_seconds")
					default:
						outcome := []string{outcomePass, outcomeFail}[random.IntN(2)]
						decision := newVerdict("u", label, outcome == outcomePass)
						if decision.Result.Replayed = random.IntN(4) == 0; decision.Result.Replayed {
							counted = append(counted, "replays_total")
						}
						for limit := range strings.FieldsSeq(strings.ReplaceAll(label.WouldDeny, ",", " ")) {
							counted = append(counted, "would_deny_total limit="+limit)
						}
						decisions = append(decisions, decision)
						counted = append(counted, "decisions_total outcome="+outcome, "decision_duration_seconds",
							"verdicts_total outcome="+outcome+" limit="+label.Limit)
					}
				}
				m.ObserveDecisions(decisions, time.Duration(random.IntN(10))*time.Second)
				mu.Lock()
				for _, series := range counted {
					expected[series]++
				}
				mu.Unlock()
			}
		})
	}
	callers.Wait()
	for series, count := range expected {
		fields := strings.Fields(series)
		if actual := sumSeries(t, m, fields[0], fields[1:]...); actual != count {
			t.Errorf("%s: actual %v, expected %v", series, actual, count)
		}
	}
}

func newViewWithLimit(t *testing.T, version int, limit string) *fsm.View {
	t.Helper()
	parsed, err := policy.Parse(fmt.Appendf(nil, `{version: %d, tiers: [{name: free, limits: [
  {name: base, capacity: 1, refill: 1/s}, {name: %s, capacity: 1, refill: 1/s}]}]}`, version, limit))
	if err != nil {
		t.Fatal(err)
	}
	return &fsm.View{Policy: &policy.Signed{Policy: parsed}}
}

func TestSeriesOfRemovedNamesExpireAfterRetention(t *testing.T) {
	m, now := New(), time.Now()
	for version := 1; version <= 20; version++ {
		limit := fmt.Sprint("l", version)
		m.sampleSecond(now, newViewWithLimit(t, version, limit))
		if version > 1 && sumSeries(t, m, "verdicts_total", fmt.Sprint("limit=l", version-1)) != 1 {
			t.Fatal("a series was deleted before it could be scraped")
		}
		now = now.Add(seriesRetention)
		m.sampleSecond(now, newViewWithLimit(t, version, limit))
		if actual := testutil.CollectAndCount(m.policyCounters.verdicts); actual != 4 {
			t.Fatalf("version %d hasLabel %d series, expected PASS and FAIL of two limits", version, actual)
		}
		label := &fsm.Label{Tier: "free", Limit: limit}
		m.ObserveDecisions([]admission.Decision{newVerdict("u", baseLabel, true), newVerdict("u", label, false)}, 0)
	}
	base, all := sumSeries(t, m, "verdicts_total", "limit=base"), sumSeries(t, m, "decisions_total")
	if base != 20 || all != 40 {
		t.Errorf("base hasLabel %v of 20 and the total %v of 40", base, all)
	}
}

func TestFullVectorCountsUnderOverflowLabel(t *testing.T) {
	m := New()
	var keys []seriesKey
	for i := range maxSeriesKeys + 5 {
		keys = append(keys, seriesKey{"free", fmt.Sprint("l", i)})
	}
	m.policyCounters.verdicts.syncSeries(time.Now(), func(seriesKey) bool { return true }, keys)
	m.ObserveDecisions([]admission.Decision{newVerdict("u", baseLabel, false)}, 0)
	actual := testutil.CollectAndCount(m.policyCounters.verdicts)
	if actual != 2*maxSeriesKeys+1 || sumSeries(t, m, "verdicts_total", "limit=(other)") != 1 {
		t.Errorf("there are %d series, or the verdict is not under (other)", actual)
	}
}

func TestCountingPassesAllocatesNothing(t *testing.T) {
	m := New()
	decisions := []admission.Decision{newVerdict("u", baseLabel, true), newErrorDecision(admission.ErrOverloaded)}
	allocations := testing.AllocsPerRun(100, func() { m.ObserveDecisions(decisions, time.Millisecond) })
	if allocations != 0 {
		t.Errorf("%v allocations a call", allocations)
	}
}

func BenchmarkObserve(b *testing.B) {
	const decisionsPerSecond, principals = 200_000, 2000
	labels := []*fsm.Label{baseLabel, {Tier: "free", Limit: "requests"}, {Tier: "pro", Limit: "base"}}
	for _, size := range []int{1, 100} {
		for _, outcome := range []string{outcomePass, outcomeFail} {
			b.Run(fmt.Sprintf("%s/batch=%d", outcome, size), func(b *testing.B) {
				m, decisions := New(), make([]admission.Decision, principals)
				for i := range decisions {
					label := labels[i%len(labels)]
					decisions[i] = newVerdict(fmt.Sprint("user-", i), label, outcome == outcomePass)
				}
				done := 0
				for ; b.Loop(); done += size {
					if done%decisionsPerSecond == 0 {
						m.deniedCallers.startSecond(time.Unix(int64(done/decisionsPerSecond), 0))
					}
					m.ObserveDecisions(decisions[done%principals:][:size], time.Millisecond)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(done), "ns/decision")
			})
		}
	}
}
