package check

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

func TestCorrectHistoriesPass(t *testing.T) {
	for seed := range uint64(20) {
		for _, f := range Run(simulateHistory(seed, seed%4 > 0, injectedBugs{}), ListStandardCheckers(100)...) {
			if f.Outcome != Passed {
				t.Errorf("seed %d: %s is %s: %v", seed, f.Name, f.Outcome, f.Details)
			}
		}
	}
}

func TestCheckersDetectSimulatedBugs(t *testing.T) {
	for name, c := range map[string]struct {
		bugs     injectedBugs
		checkers []Checker
	}{
		"failover loses charges": {injectedBugs{loseStateAtMs: 1000}, []Checker{Linearizable, NeverOverspent}},
		"clock jumps ahead":      {injectedBugs{jumpAtMs: 1000}, []Checker{NeverOverspent, ClusterTime}},
		"clock stops":            {injectedBugs{stallAtMs: 1000}, []Checker{ClusterTime}},
		"no deduplication":       {injectedBugs{noDeduplication: true}, []Checker{ChargedOnce, EvidenceComplete}},
		"fractions lost":         {injectedBugs{roundDown: true}, []Checker{Linearizable}},
		"a denial charges":       {injectedBugs{chargeDenied: true}, []Checker{Linearizable, NoWrongDenial}},
		"denied with capacity":   {injectedBugs{denyEarly: true}, []Checker{Linearizable, NoWrongDenial}},
		"a change refills":       {injectedBugs{refillOnChange: true}, []Checker{Linearizable, NeverOverspent}},
		"charged but reported uncharged": {
			injectedBugs{chargeUncharged: true}, []Checker{Linearizable, UnchargedMeansUncharged, EvidenceComplete},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, f := range Run(simulateHistory(3, c.bugs.refillOnChange, c.bugs), c.checkers...) {
				if f.Outcome != Violated {
					t.Errorf("%s is %s: %s %v", f.Name, f.Outcome, f.Summary, f.Details)
				}
			}
		})
	}
}

func TestCheckersDetectSingleWrongObservation(t *testing.T) {
	// editVerdict returns a function that edits a verdict from the middle of the run.
	editVerdict := func(allowed bool, edit func(*history.Attempt)) func(*history.History) {
		return func(h *history.History) {
			later := h.Attempts[len(h.Attempts)/2:]
			edit(&later[slices.IndexFunc(later, func(a history.Attempt) bool {
				return a.Result == history.Decided && !a.Verdict.Replayed && a.Verdict.Allowed == allowed
			})])
		}
	}
	addStatusReport := func(node api.NodeStatus) func(*history.History) {
		return func(h *history.History) {
			first := api.NodeStatus{Name: "n1", AppliedIndex: 7, HistoryDigest: "a"}
			h.Polls = append(h.Polls, history.Poll{Nodes: []api.NodeStatus{first, node}})
		}
	}
	for name, c := range map[string]struct {
		edit     func(*history.History)
		checker  Checker
		expected Outcome
	}{
		"a milliunit too many": {
			editVerdict(true, func(a *history.Attempt) { a.Verdict.RemainingMilliunits++ }), Linearizable, Violated,
		},
		"a milliunit too few": {
			editVerdict(false, func(a *history.Attempt) { a.Verdict.RemainingMilliunits-- }), Linearizable, Violated,
		},
		"too short a wait": {
			editVerdict(false, func(a *history.Attempt) { a.Verdict.RetryAfterMs-- }), Linearizable, Violated,
		},
		"too long a wait": {
			editVerdict(false, func(a *history.Attempt) { a.Verdict.RetryAfterMs++ }), Linearizable, Violated,
		},
		"the wrong tier": {
			editVerdict(true, func(a *history.Attempt) { a.Verdict.Tier = "pro" }), Linearizable, Violated,
		},
		"a stale response": {
			editVerdict(false, func(a *history.Attempt) { a.Start += time.Second; a.End += time.Second }),
			Linearizable, Violated,
		},
		"a stale timestamp": {
			editVerdict(false, func(a *history.Attempt) { a.Verdict.DecidedAtMs -= 100 }), ClusterTime, Violated,
		},
		"a reused id decided": {
			editVerdict(true, func(a *history.Attempt) { a.Altered = true }), ChargedOnce, Violated,
		},
		"a new id rejected": {
			editVerdict(true, func(a *history.Attempt) { a.Result = history.IDReused }), ChargedOnce, Violated,
		},
		"a 500": {
			editVerdict(true, func(a *history.Attempt) { a.Result = history.Malformed }), WellFormed, Violated,
		},
		"a change not applied": {func(h *history.History) {
			entitlement := &history.Entitlement{Tenant: "t", Tier: "pro"}
			h.Changes = []history.Change{{Span: history.Span{End: time.Second}, Entitlement: entitlement}}
		}, Linearizable, Violated},
		"histories differ": {
			addStatusReport(api.NodeStatus{Name: "n2", AppliedIndex: 7, HistoryDigest: "b"}), ReplicasAgree, Violated,
		},
		"states differ": {
			addStatusReport(api.NodeStatus{Name: "n3", StateIndex: 9, StateDigest: "b"}), ReplicasAgree, Violated,
		},
		"nothing to compare": {
			func(h *history.History) { h.Polls = nil }, ReplicasAgree, Inconclusive,
		},
		"roots differ": {
			func(h *history.History) { h.Ledgers[1].Root = "b" }, EvidenceComplete, Violated,
		},
		"a record lost": {
			func(h *history.History) { h.Ledgers[1].Records = h.Ledgers[1].Records[1:] }, EvidenceComplete, Violated,
		},
		"a false receipt": {
			editVerdict(true, func(a *history.Attempt) { a.Verdict.ReceiptSHA256 = "b" }), EvidenceComplete, Violated,
		},
		"no ledgers": {
			func(h *history.History) { h.Ledgers = nil }, EvidenceComplete, Inconclusive,
		},
		"a crash": {
			func(h *history.History) { h.Incidents = []history.Incident{{Text: "n1 exited"}} },
			FaultsHandled, Violated,
		},
		"a node never recovers": {
			func(h *history.History) { h.Members = append(h.Members, "n2") }, ServiceReturns, Violated,
		},
		"no service": {
			func(h *history.History) { h.Healed = h.End }, ServiceReturns, Violated,
		},
		"too few verdicts": {
			func(h *history.History) { h.Attempts = h.Attempts[:50] }, EnoughVerdicts(100), Inconclusive,
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := simulateHistory(3, false, injectedBugs{})
			c.edit(h)
			if findings := Run(h, c.checker); CombineOutcomes(findings) != c.expected {
				t.Errorf("actual %+v, expected %s", findings, c.expected)
			}
		})
	}
}

func TestUnknownRequestIsChargedAtomically(t *testing.T) {
	policy := history.Policy{Version: 1, Tiers: []history.Tier{{Name: "free", Limits: []history.Limit{
		{Name: "base", CapacityUnits: 10, RefillUnits: 1, RefillSeconds: 1},
	}}}}
	newAttempt := func(id string, cost int64, at time.Duration, result history.Result, balance int64) history.Attempt {
		return history.Attempt{
			Span:    history.Span{Start: at, End: at + 1},
			Request: history.Request{Tenant: "t", Principal: "p", ID: id, CostUnits: cost},
			Result:  result,
			Verdict: api.Verdict{
				Allowed:             true,
				RemainingMilliunits: balance * 1000,
				DecidedAtMs:         epochMs,
				Limit:               "base",
				Tier:                "free",
				PolicyVersion:       1,
			},
		}
	}
	for _, c := range []struct {
		middle         history.Result
		remainingUnits int64
		expected       Outcome
	}{
		{history.Unknown, 8, Passed}, {history.Unknown, 4, Passed},
		{history.Unknown, 6, Violated}, {history.Unknown, 0, Violated},
		{history.Uncharged, 8, Passed}, {history.Uncharged, 4, Violated},
	} {
		h := &history.History{Policy: policy, Attempts: []history.Attempt{
			newAttempt("a", 1, 0, history.Decided, 9),
			newAttempt("b", 4, 10, c.middle, 0),
			newAttempt("c", 1, 20, history.Decided, c.remainingUnits),
		}}
		if actual := CombineOutcomes(Run(h, Linearizable)); actual != c.expected {
			t.Errorf("%d units left after an %s request: %s, expected %s",
				c.remainingUnits, c.middle, actual, c.expected)
		}
	}
}

func TestWorstIntervalMatchesBruteForce(t *testing.T) {
	allowed := allowance{capacity: 5, perSecond: 40}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		charges := make([]bucketCharge, 30)
		for i := range charges {
			charges[i].Start = time.Duration(random.IntN(100)) * 10 * time.Millisecond
			charges[i].End = charges[i].Start + time.Duration(random.IntN(20))*10*time.Millisecond
			charges[i].units = float64(1 + random.IntN(3))
		}
		var expected float64
		for _, first := range charges {
			for _, last := range charges {
				length := max(0, last.End-first.Start+timestampError)
				candidateExcess := -allowed.capacity - allowed.perSecond*(1+clockDrift)*length.Seconds()
				for _, d := range charges {
					if d.Start >= first.Start && d.End <= last.End {
						candidateExcess += d.units
					}
				}
				expected = max(expected, candidateExcess)
			}
		}
		if actual, _ := findWorstInterval(charges, allowed); actual < expected-epsilon || actual > expected+epsilon {
			t.Fatalf("seed %d: excess %v, expected %v", seed, actual, expected)
		}
	}
}

func TestChangeTakesEffectAtItsTimestamp(t *testing.T) {
	tier := func(name string, perSecond int64) history.Tier {
		return history.Tier{
			Name:   name,
			Limits: []history.Limit{{Name: "base", CapacityUnits: 100, RefillUnits: perSecond, RefillSeconds: 1}},
		}
	}
	newPassAttempt := func(id, tier string, atMs, cost, remainingMilli int64) history.Attempt {
		at := time.Duration(atMs) * time.Millisecond
		return history.Attempt{
			Span:    history.Span{Start: at, End: at},
			Request: history.Request{Tenant: "t", Principal: "p", ID: id, CostUnits: cost},
			Result:  history.Decided,
			Verdict: api.Verdict{
				Allowed:             true,
				RemainingMilliunits: remainingMilli,
				DecidedAtMs:         epochMs + atMs,
				Limit:               "base",
				Tier:                tier,
				PolicyVersion:       1,
			},
		}
	}
	// The call lasts from 400 to 500 ms, and its timestamp is 500 ms.
	for effectMs, expected := range map[int64]Outcome{300: Violated, 498: Violated, 500: Passed, 510: Violated} {
		h := &history.History{
			Policy: history.Policy{Version: 1, Tiers: []history.Tier{tier("free", 1), tier("pro", 11)}},
			Attempts: []history.Attempt{
				newPassAttempt("a", "free", 0, 100, 0),
				newPassAttempt("b", "pro", 1000, 1, effectMs+11*(1000-effectMs)-1000),
			},
			Changes: []history.Change{{
				Span: history.Span{Start: 400 * time.Millisecond, End: 500 * time.Millisecond}, AtMs: epochMs + 500,
				Entitlement: &history.Entitlement{Tenant: "t", Tier: "pro"},
			}},
		}
		if actual := CombineOutcomes(Run(h, Linearizable)); actual != expected {
			t.Errorf("a new rate from %d ms: %s, expected %s", effectMs, actual, expected)
		}
	}
}
