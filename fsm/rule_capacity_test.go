package fsm_test

import (
	"fmt"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func buildRulePolicy(table, algorithm, action string) string {
	return fmt.Sprintf("tables: {%s: %d}\n", table, tableCapacity) + formatTier(formatBaseLimit(1_000_000)) +
		formatKeyRule(algorithm, action)
}

// countPasses sends 5 requests under one rule key, a millisecond apart.
func (r *replica) countPasses(principal, key string) (passCount int) {
	r.t.Helper()
	for range 5 {
		r.nowMs++
		switch result := r.submit(withRuleMatches(r.nextRequest(principal, 1), key, "keys")); result.Status {
		case fsm.Passed:
			passCount++
		case fsm.Denied:
		default:
			r.t.Fatalf("key %q received no verdict: %+v", key, result)
		}
	}
	return passCount
}

func TestAnonymousKeyFloodEvictsNoCounterAndBlocksNoNewKey(t *testing.T) {
	for _, table := range []string{"rule_counters", "log_entries"} {
		for _, algorithm := range algorithmFields {
			for _, action := range []string{"throttle", "block, hold: 2h"} {
				t.Run(fmt.Sprint(table, "/", algorithm, "/", action), func(t *testing.T) {
					r := newReplicaWithPolicy(t, buildRulePolicy(table, algorithm, action))
					expectPassCount := func(principal, key string, expected int) {
						t.Helper()
						if actual := r.countPasses(principal, key); actual != expected {
							t.Fatalf("%d requests of %q passed under key %q, expected %d", actual, principal, key,
								expected)
						}
					}
					r.expectRuleStatus("", "partly used", fsm.Passed, "keys")
					expectPassCount("", "before", 2)
					for index := range 1500 {
						r.expectRuleStatus("", fmt.Sprint(index), fsm.Passed, "keys")
					}
					r.countRows(table)
					r.restart()
					expectPassCount("", "before", 0)
					expectPassCount("", "partly used", 1)
					expectPassCount("", "during", 2)
					expectPassCount("verified", "during", 0)
					expectPassCount("verified", "new", 2)

					// With a higher capacity, keys get exact counters that inherit their spent amounts.
					r.mustChange(r.newPolicyChange(buildRulePolicy("entitlements", algorithm, action)))
					expectPassCount("", "during", 0)
					expectPassCount("", "1499", 1)
				})
			}
		}
	}
}

func TestHoldsStayWithinRuleCounterCapacity(t *testing.T) {
	r := newReplicaWithPolicy(t, buildRulePolicy("rule_counters", "refill: 1/s", "block, hold: 2h"))
	for round := range 3 {
		for range 3 {
			for index := range 1000 {
				r.submit(withRuleMatches(r.nextRequest("flood", 1), fmt.Sprint(round, "/", index), "keys"))
			}
		}
		r.countRows("rule_counters")
		r.advanceTime(5000)
	}
	r.expectVictimsPass(4)
	r.expectRuleStatus("flood", "0/0", fsm.Denied, "keys")
}

func TestOverflowCounterEnforcesLimitAndDrains(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(1000))+`tables: {rule_counters: 1}
rules: [{name: keys, match: {}, limit: {algorithm: sliding_log, capacity: 20, window: 10s}}]
`)
	r.expectRuleStatus("", "first", fsm.Passed, "keys")
	passCount := 0
	for range 6 {
		passCount += r.countPasses("", "second")
		r.restart()
	}
	if usage := r.state.ListRuleUsage()[0]; passCount != 20 || usage.OverflowCounters != 1 || !usage.IsNearCapacity {
		t.Errorf("%d requests passed, expected 20; usage is %+v", passCount, usage)
	}
	r.advanceTime(11_000)
	if usage := r.state.ListRuleUsage()[0]; usage != (fsm.RuleUsage{Name: "keys"}) {
		t.Errorf("usage after the window is %+v, expected none", usage)
	}
}
