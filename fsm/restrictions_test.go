package fsm_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestFloodedRulesLeaveCapacityForEnforcedRule(t *testing.T) {
	checkFloodedRules(t, fsm.InitialLevel, 50)
	checkFloodedRules(t, fsm.MaxLevel, 200)
}

func checkFloodedRules(t *testing.T, level uint64, capacity int) {
	keysPerRule := capacity * 6 / 5
	const limit = "match: {}, limit: {algorithm: sliding_log, capacity: 100, window: 1h}"
	for _, table := range []string{"log_entries", "rule_counters"} {
		for action, flooded := range map[string]int{"observe": 8, "throttle": 1} {
			text := formatTier(formatBaseLimit(100_000)) +
				fmt.Sprintf("tables: {%s: %d}\nrules:\n  - {name: login, %s}\n", table, capacity, limit)
			for n := range flooded {
				text += fmt.Sprintf("  - {name: w%d, action: %s, %s}\n", n, action, limit)
			}
			r := newReplicaAtLevel(t, level)
			r.mustChange(r.newPolicyChange(text))
			for i := range flooded * keysPerRule {
				r.apply(
					proposeRequests(
						withRuleMatches(r.nextRequest("x", 1), fmt.Sprint(i), fmt.Sprint("w", i/keysPerRule)),
					),
				)
			}
			r.restart()
			r.apply(proposeRequests(withRuleMatches(r.nextRequest("x", 1), "more", "w0")))
			for i := range 3 {
				r.expectRuleStatus("u", fmt.Sprint(i), fsm.Passed, "login")
			}
		}
	}
}

func TestRetryDelayIsCappedAtRestrictionExpiry(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier("name: base, capacity: 2, refill: 1/10s"))
	r.mustChange(
		newRestrictionChange("wave", "match: {}, limit: {capacity: 1, refill: 1/1h}, action: block, hold: 1d", 3000),
	)
	r.expectRuleStatus("u", "", fsm.Passed, "wave")
	for range 2 {
		if actual := r.expectRuleStatus("u", "", fsm.Denied, "wave"); actual.RetryAfterMs != 3000 {
			t.Fatalf("with 3 s left: %+v", actual)
		}
	}
	r.expectPasses("u", 1, 1)
	if actual := r.expectRuleStatus("u", "", fsm.Denied, "wave"); actual.RetryAfterMs != 10_000 ||
		actual.Label.Limit != "base" {
		t.Fatalf("with a longer delay from the base limit: %+v", actual)
	}
}

func TestCostAboveRestrictionCapacityWaitsForExpiry(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	r.mustChange(
		newRestrictionChange("wave", "match: {}, limit: {capacity: 5, refill: 5/s}, action: block, hold: 1m", 9000),
	)
	actual := r.expectStatus(withRuleMatches(r.nextRequest("u", 6), "", "wave"), fsm.Denied)
	if actual.RetryAfterMs != 9000 || actual.RemainingMilli != 5000 ||
		r.records[actual.Number].Decision.RuleOutcomes.At(0) != fsm.RuleDenied {
		t.Fatalf("actual %+v", actual)
	}
	r.expectRuleStatus("v", "", fsm.Passed, "wave")
	r.advanceTime(9000)
	r.expectStatus(withRuleMatches(r.nextRequest("u", 6), "", "wave"), fsm.Passed)
}

func TestResendingRestrictionKeepsProposalsValid(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	const fields = "match: {ips: [10.0.0.0/8], anonymous: false}, limit: {refill: 1/s, capacity: "
	r.mustChange(newRestrictionChange("wave", fields+"5}", 9000))
	before, derived := r.state.View(), proposeRequests(withRuleMatches(r.nextRequest("u", 1), "", "wave"))
	derived.Revision = before.Revision
	r.mustChange(newRestrictionChange("wave", fields+"5}", 20_000))
	if actual := r.apply(derived)[0]; actual.Status != fsm.Passed ||
		r.state.View().Rules.Index() != before.Rules.Index() {
		t.Fatalf("actual %+v, or the index was built again", actual)
	}
	r.mustChange(newRestrictionChange("wave", fields+"6}", 20_000))
	if actual := r.apply(derived)[0]; actual.Status != fsm.Stale {
		t.Fatalf("after a change of capacity: %+v", actual)
	}
}

func TestConcurrentSuccessfulLoginsCauseNoLockout(t *testing.T) {
	example, err := os.ReadFile("../ops/rules/login.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r := newReplicaWithPolicy(t, slowRefillTiers+string(example))
	for _, rule := range []string{"login-name", "login-prefix"} {
		var attempts []fsm.Request
		for range 21 {
			attempts = append(attempts,
				withKindAndCost(withRuleMatches(r.nextRequest("", 1), "", rule), fsm.Reserve, 1))
		}
		r.apply(proposeRequests(attempts...))
		for _, attempt := range attempts {
			r.apply(proposeRequests(withKindAndCost(attempt, fsm.Settle, 0)))
		}
		r.expectRuleStatus("", "", fsm.Passed, rule)
	}
}

func TestRestrictionCounterLifetimeIsLimitedByMaxDuration(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	for _, fields := range []string{
		"refill: 1/13h}", "algorithm: sliding_log, window: 25h}", "refill: 1/s}, action: block, hold: 25h",
	} {
		r.expectRejection(newRestrictionChange("wave", "match: {}, limit: {capacity: 2, "+fields, 1000),
			"restrictions.max_duration")
	}
	r.mustChange(
		newRestrictionChange("wave", "match: {}, limit: {capacity: 2, refill: 1/12h}, action: block, hold: 24h", 1000),
	)
}
