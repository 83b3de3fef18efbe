package check

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/model"
	"github.com/quorumgate/quorumgate/jepsen/workload"
)

// simulateCustomer generates a 6 s history for customer in which actualLimit decides the requests, with a cluster
// clock that runs at clockSpeed times real time.
func simulateCustomer(customer, actualLimit history.Customer, clockSpeed int64) *history.History {
	random := rand.New(rand.NewPCG(1, 0))
	h := &history.History{
		Customers: []history.Customer{customer},
		Ledgers:   []history.Ledger{{Calendar: []history.CalendarSetting{{AtMs: epochMs}}}},
	}
	limit := model.Customer{Customer: actualLimit}
	for realMs := int64(0); realMs < 6000; realMs += random.Int64N(12) {
		at, nowMs, cost := time.Duration(realMs)*time.Millisecond, epochMs+realMs*clockSpeed, 1+random.Int64N(5)
		a, outcome := limit.Evaluate(nowMs, cost), api.OutcomeFail
		if a.Allowed {
			limit.Admit(nowMs, cost)
			outcome = api.OutcomePass
		}
		h.Attempts = append(h.Attempts, history.Attempt{
			Span: history.Span{Start: at, End: at}, Result: history.Decided,
			Request: history.Request{Tenant: customer.Tenant, ID: fmt.Sprint(len(h.Attempts)), CostUnits: cost},
			Verdict: api.Verdict{
				Outcome:             outcome,
				Allowed:             a.Allowed,
				DecidedAtMs:         nowMs,
				RemainingMilliunits: a.RemainingMilli,
				RetryAfterMs:        a.RetryAfterMs,
				DelayMs:             a.DelayMs,
			},
		})
	}
	random.Shuffle(len(h.Attempts), func(i, j int) { h.Attempts[i], h.Attempts[j] = h.Attempts[j], h.Attempts[i] })
	return h
}

func TestAlgorithmCheckersDetectBugs(t *testing.T) {
	for _, c := range workload.Customers {
		expect := func(description string, h *history.History, checker Checker, expected Outcome) {
			t.Helper()
			if f := Run(h, checker)[0]; f.Outcome != expected {
				t.Errorf("%s with %s: %s is %s, expected %s: %v",
					c.Algorithm, description, f.Name, f.Outcome, expected, f.Details)
			}
		}
		editVerdict := func(allowed bool, edit func(*history.Attempt)) *history.History {
			h := simulateCustomer(c, c, 1)
			index := slices.IndexFunc(h.Attempts, func(a history.Attempt) bool { return a.Verdict.Allowed == allowed })
			edit(&h.Attempts[index])
			return h
		}
		expect("no bug", simulateCustomer(c, c, 1), AlgorithmsExact, Passed)
		expect("no bug", simulateCustomer(c, c, 1), AlgorithmsBounded, Passed)
		expect("a fast clock", simulateCustomer(c, c, 2), AlgorithmsBounded, Violated)
		shortWait := editVerdict(false, func(a *history.Attempt) { a.Verdict.RetryAfterMs-- })
		expect("a short wait", shortWait, AlgorithmsExact, Violated)
		highBalance := editVerdict(true, func(a *history.Attempt) { a.Verdict.RemainingMilliunits++ })
		expect("an extra milliunit", highBalance, AlgorithmsExact, Violated)
		longDelay := editVerdict(true, func(a *history.Attempt) { a.Verdict.DelayMs++ })
		expect("a long delay", longDelay, AlgorithmsExact, Violated)
		unknownOutcome := editVerdict(true, func(a *history.Attempt) { a.Result = history.Unknown })
		expect("an unknown outcome", unknownOutcome, AlgorithmsExact, Inconclusive)
		expect("no requests", &history.History{Customers: []history.Customer{c}}, AlgorithmsBounded, Inconclusive)
		for _, other := range workload.Customers {
			if other != c {
				expect("the verdicts of a "+other.Algorithm, simulateCustomer(c, other, 1), AlgorithmsExact, Violated)
			}
		}
		switch undelayed := c; c.Algorithm {
		case history.LeakyBucket:
			undelayed.Algorithm = history.TokenBucket
			expect("no delays", simulateCustomer(c, undelayed, 1), AlgorithmsBounded, Violated)
		case history.FixedWindow:
			h := simulateCustomer(c, c, 1)
			h.Ledgers[0].Calendar = append(h.Ledgers[0].Calendar,
				history.CalendarSetting{AtMs: epochMs + 1000, OffsetMs: 100})
			expect("a correction ignored", h, AlgorithmsExact, Violated)
		}
	}
}
