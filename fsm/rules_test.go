package fsm_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

const slowRefillTiers = `tiers:
  - {name: free, limits: [{name: base, capacity: 100, refill: 1/24h}]}
  - {name: pro, limits: [{name: base, capacity: 200, refill: 1/24h}]}
`

func newReportChange(queueDepth int64) fsm.Change {
	report := feedback.Report{feedback.MetricAbsent, feedback.MetricAbsent, queueDepth * feedback.FullShare}
	return fsm.Change{Kind: fsm.ReportBackend, Rule: fsm.RuleChange{Name: "gpu", Report: report}}
}

func TestLiftingRestrictionRefundsNothing(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	r.expectPasses("u", 40, 40)
	add := newRestrictionChange("wave", "match: {}, limit: {capacity: 2, refill: 1/1h}", 60_000)
	r.mustChange(add)
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
	label := r.expectRuleStatus("u", "", fsm.Denied, "wave").Label
	if label.Limit != "wave" || label.Policy.Version != 1 || label.Tier != "free" {
		t.Fatalf("label is %+v, expected limit wave, policy version 1 and tier free", label)
	}
	r.mustChange(fsm.Change{Kind: fsm.LiftRestriction, Rule: fsm.RuleChange{Name: "wave"}})
	r.expectPasses("u", 100, 58)
	r.advanceTime(30_000)
	r.mustChange(add)
	r.expectRuleStatus("v", "", fsm.Denied, "wave")
}

func TestRestrictionExpiresOnTimeAndRenewalKeepsCounters(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers+"restrictions: {max_duration: 10s}\n")
	const fields = "match: {}, limit: {capacity: 1, refill: 1/10s}"
	if result := r.submitChange(newRestrictionChange("wave", fields, 10_001)); result.Status != fsm.Rejected {
		t.Fatalf("beyond the maximum: %+v", result)
	}
	r.mustChange(newRestrictionChange("wave", fields, 5000))
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
	r.advanceTime(4000)
	r.mustChange(fsm.Change{Kind: fsm.RenewRestriction, Rule: fsm.RuleChange{Name: "wave", DurationMs: 10_000}})
	r.restart()
	r.advanceTime(5999)
	r.expectRuleStatus("u", "", fsm.Denied, "wave")
	r.advanceTime(1)
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
	r.advanceTime(3999)
	r.expectRuleStatus("u", "", fsm.Denied, "wave")
	derived := proposeRequests(withRuleMatches(r.nextRequest("u", 1), "", "wave"))
	derived.Revision = r.state.View().Revision
	r.nowMs++
	if result, last := r.apply(derived)[0], r.records[len(r.records)-1]; result.Status != fsm.Stale ||
		last.Change.Kind != fsm.EndRestriction {
		t.Fatalf("at its end: %+v after %+v", result, last.Change)
	}
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
}

func TestRuleRateChangeAppliesFromItsTimestamp(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	r.mustChange(newRestrictionChange("wave", "match: {}, limit: {capacity: 1, refill: 1/24h}", 600_000))
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
	r.advanceTime(60_000)
	r.mustChange(newRestrictionChange("wave", "match: {}, limit: {capacity: 1, refill: 1/10s}", 600_000))
	r.restart()
	r.nowMs += 9000
	r.expectRuleStatus("u", "", fsm.Denied, "wave")
	r.nowMs += 1000
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
}

func TestRequestsDuringHoldDoNotExtendIt(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		slowRefillTiers+
			"rules: [{name: lock, match: {}, limit: {capacity: 1, refill: 1/s}, action: block, hold: 30s}]\n",
	)
	r.expectRuleStatus("u", "a", fsm.Passed, "lock")
	for leftMs := int64(30_000); leftMs > 0; leftMs -= 1500 {
		if result := r.expectRuleStatus("u", "a", fsm.Denied, "lock"); result.RetryAfterMs != leftMs ||
			result.Label.Limit != "lock" {
			t.Fatalf("with %d ms left: %+v", leftMs, result)
		}
		r.expectRuleStatus("v", "b", fsm.Passed, "lock")
		r.restart()
		r.advanceTime(1500)
	}
	r.expectRuleStatus("u", "a", fsm.Passed, "lock")
	r.expectPasses("u", 100, 98)
}

func TestAllMatchedRulesAreEvaluatedAndDenialChargesNone(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers+`rules:
  - {name: watch, match: {}, limit: {capacity: 1, refill: 1/1h}, action: observe}
  - {name: pros, match: {tiers: [pro]}, limit: {capacity: 1, refill: 1/1h}}
  - {name: wide, match: {}, limit: {capacity: 3, refill: 1/1h}}
  - {name: narrow, match: {}, limit: {capacity: 2, refill: 1/1h}}
`)
	all := []string{"watch", "pros", "wide", "narrow"}
	for _, step := range []struct {
		status   fsm.Status
		outcomes string
	}{
		{fsm.Passed, "map[narrow:passed watch:passed wide:passed]"},
		{fsm.Passed, "map[narrow:passed watch:would_deny wide:passed]"},
		{fsm.Denied, "map[narrow:denied watch:would_deny wide:passed]"},
	} {
		request := withRuleMatches(r.nextRequest("u", 1), "", all...)
		result := r.expectStatus(request, step.status)
		actual := fmt.Sprint(maps.Collect(result.RuleOutcomes().ByRule(request.RuleMatches)))
		if actual != step.outcomes {
			t.Fatalf("actual %s, expected %s", actual, step.outcomes)
		}
	}
	r.expectRuleStatus("u", "", fsm.Passed, "wide")
	r.mustChange(newEntitlementChange("acme", "u", "pro"))
	r.expectRuleStatus("u", "", fsm.Passed, "pros")
	r.expectRuleStatus("u", "", fsm.Denied, "pros")
}

func TestFloodedRuleUsesHalfOfTableAtInitialLevel(t *testing.T) {
	r := newReplicaAtLevel(t, fsm.InitialLevel)
	r.mustChange(r.newPolicyChange(slowRefillTiers + `tables: {buckets: 2, rule_counters: 20}
rules:
  - {name: flooded, match: {}, limit: {capacity: 1, refill: 1/1h}}
  - {name: watch, match: {}, limit: {capacity: 1, refill: 1/1h}, action: observe}
  - {name: other, match: {}, limit: {capacity: 1, refill: 1/1h}}
`))
	for i := range 40 {
		r.expectRuleStatus("u", fmt.Sprint(i), map[bool]fsm.Status{true: fsm.Passed, false: fsm.TableFull}[i < 10],
			"flooded")
	}
	for i := range 40 {
		if result := r.expectRuleStatus("u", fmt.Sprint(i), fsm.Passed, "watch"); i == 39 &&
			result.RuleOutcomes().At(0) != fsm.RuleUncounted {
			t.Fatalf("an observe-only rule without table capacity: %+v", result)
		}
	}
	r.restart()
	r.expectRuleStatus("u", "0", fsm.Denied, "flooded")
	r.expectRuleStatus("newcomer", "0", fsm.Passed, "other")
	r.advanceTime(3_600_000)
	if summary := r.state.Summary(); summary.RuleCounters != 0 || summary.Buckets != 2 {
		t.Fatalf("after the counters refilled: %+v", summary)
	}
}

func TestDetectorCanOnlyAddOrExtendItsRestrictions(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	for _, c := range []struct {
		token, name string
		capacity    int
		durationMs  int64
		expected    fsm.Status
	}{
		{"d", "wave", 1, 5000, fsm.Done}, {"d", "wave", 1, 9000, fsm.Done}, {"d", "wave", 1, 8000, fsm.Rejected},
		{"d", "wave", 2, 9000, fsm.Rejected}, {"e", "wave", 1, 9000, fsm.Rejected},
		{"d", "base", 1, 9000, fsm.Rejected},
	} {
		change := newRestrictionChange(c.name, fmt.Sprintf("match: {}, limit: {capacity: %d, refill: 1/s}", c.capacity),
			c.durationMs)
		change.Token, change.Rule.MayReplace = c.token, false
		if result := r.submitChange(change); result.Status != c.expected {
			t.Fatalf("%+v: %+v", c, result)
		}
	}
	r.mustChange(
		r.newPolicyChange(slowRefillTiers + "rules: [{name: wave, match: {}, limit: {capacity: 7, refill: 1/s}}]\n"),
	)
	if all := r.state.View().Rules.All(); len(all) != 1 || all[0].CapacityUnits != 7 {
		t.Fatalf("after a policy rule reused the name: %+v", all)
	}
}

const feedbackRule = `{name: shed, match: {tiers: [free]}, limit: {capacity: 20, refill: 100/s},
    feedback: {backend: gpu, floor: 0.1, interval: 1s, queue_depth: {relax_below: 5, tighten_above: 50}}}`

func TestFeedbackTightensRuleToFloorAndRelaxesIt(t *testing.T) {
	text := strings.ReplaceAll(slowRefillTiers, "1/24h", "1000/s") + "rules: [" + feedbackRule + "]\n"
	r := newReplicaWithPolicy(t, text)
	passedInLastSecond := func(seconds int, report *fsm.Change) (passed int) {
		for range seconds {
			if passed = 0; report != nil {
				r.mustChange(*report)
			}
			for range 200 {
				if r.nowMs += 5; r.submit(withRuleMatches(r.nextRequest("u", 1), "", "shed")).Allowed {
					passed++
				}
			}
		}
		return passed
	}
	healthy := passedInLastSecond(2, new(newReportChange(0)))
	overloaded := passedInLastSecond(12, new(newReportChange(80)))
	r.restart()
	r.mustChange(r.newPolicyChange(text))
	silent, recovered := passedInLastSecond(10, nil), passedInLastSecond(25, new(newReportChange(0)))
	if healthy != 100 || overloaded != 10 || silent != 10 || recovered != 100 {
		t.Fatalf("admitted %d, %d, %d and %d per second, expected 100, 10, 10 and 100", healthy, overloaded, silent,
			recovered)
	}
}

// ruleNames lists the rules that drawRules and drawRuleChange generate, in their
// most common activation order.
var ruleNames = []string{"shed", "a", "b"}

func drawRuleFields(t *rapid.T) string {
	pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "part") }
	return fmt.Sprintf("match: {%s}, limit: {capacity: %s, %s}, action: %s", pick("", "tiers: free"), pick("6", "9"),
		pick("refill: 3/s", "refill: 9/s", "algorithm: fixed_window, window: 2s", "algorithm: sliding_log, window: 1s"),
		pick("throttle", "observe", "block, hold: 1s", "block, hold: 2s"))
}

func drawRules(t *rapid.T) string {
	rules := []string{feedbackRule, "{name: a, " + drawRuleFields(t) + "}"}
	return "rules: [" + strings.Join(rules[:rapid.IntRange(1, 2).Draw(t, "rules")], ", ") + "]\n"
}

func drawRuleChange(t *rapid.T) fsm.Change {
	change := newRestrictionChange(rapid.SampledFrom(ruleNames[1:]).Draw(t, "name"), drawRuleFields(t),
		rapid.Int64Range(1, 5000).Draw(t, "for"))
	kinds := []fsm.ChangeKind{change.Kind, change.Kind, fsm.RenewRestriction, fsm.LiftRestriction, fsm.ReportBackend}
	change.Kind = rapid.SampledFrom(kinds).Draw(t, "kind")
	if change.Kind == fsm.ReportBackend {
		return newReportChange(rapid.SampledFrom([]int64{80, 0}).Draw(t, "queue"))
	}
	return change
}
