package check

import (
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// newScenarioHistory returns the smallest history that passes the checkers of full tables and upgrades.
func newScenarioHistory() *history.History {
	return &history.History{
		Attempts: []history.Attempt{
			{Span: history.Span{Start: 3, End: 4}, Result: history.Decided, Verdict: api.Verdict{Allowed: true}},
		},
		Floods: []history.Flood{
			{
				Table:         "buckets",
				CapacityUnits: 2,
				PassCounts:    map[string]int64{"0": 2},
				Full:          history.Span{Start: 2, End: 5},
			},
		},
		Polls: []history.Poll{{Nodes: []api.NodeStatus{
			{Name: "n1", Level: 1, StateIndex: 7, StateDigest: "a"},
			{Name: "n2", Level: 2, StateIndex: 7, StateDigest: "a"},
		}}},
		Ledgers: []history.Ledger{{Node: "n1", Level: 2}},
	}
}

func TestScenarioCheckersDetectEachViolation(t *testing.T) {
	for name, test := range map[string]struct {
		edit     func(h *history.History)
		checker  Checker
		expected Outcome
	}{
		"a bystander is rejected": {func(h *history.History) {
			h.Attempts = append(h.Attempts, history.Attempt{Result: history.Uncharged, TableFull: true})
		}, CallersIsolated, Violated},
		"a table never fills": {
			func(h *history.History) { h.Floods[0].Full = history.Span{} }, CallersIsolated, Inconclusive,
		},
		"bystanders pass only before the table fills": {
			func(h *history.History) { h.Attempts[0].Start = 1 }, CallersIsolated, Inconclusive,
		},
		"a flooder exceeds its limit": {
			func(h *history.History) { h.Floods[0].PassCounts["0"]++ }, FloodNeverOverspent, Violated,
		},
		"the level does not rise": {func(h *history.History) { h.Ledgers[0].Level = 1 }, UpgradeCompletes, Violated},
		"the releases never run together": {
			func(h *history.History) { h.Polls[0].Nodes[0].Level = 2 }, UpgradeCompletes, Inconclusive,
		},
		"the releases diverge": {
			func(h *history.History) { h.Polls[0].Nodes[0].StateDigest = "b" }, ReplicasAgree, Violated,
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newScenarioHistory()
			if findings := Run(h, test.checker)[0]; findings.Outcome != Passed {
				t.Fatalf("before the edit: %+v", findings)
			}
			test.edit(h)
			if findings := Run(h, test.checker)[0]; findings.Outcome != test.expected {
				t.Errorf("expected the outcome %s: %+v", test.expected, findings)
			}
		})
	}
}
