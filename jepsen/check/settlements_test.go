package check

import (
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// The bucket has capacity 10 and refills one unit per 100 ms. A request reserves 8 units and settles at 2.
func TestWrongSettlementsAreDetected(t *testing.T) {
	for name, c := range map[string]struct {
		afterMs, refundedUnits, remainingUnits, laterRemainingUnits int64
		retryIsReplay                                               bool
		expected                                                    Outcome
	}{
		"full refund":                {100, 6, 9, 4, true, Passed},
		"refund of unrefilled units": {500, 3, 10, 5, true, Passed},
		"refund of refilled units":   {500, 6, 10, 5, true, Violated},
		"a refund that is lost":      {200, 6, 10, 0, true, Violated},
		"a silent second refund":     {100, 6, 9, 5, true, Violated},
		"settled twice":              {100, 6, 9, 4, false, Violated},
	} {
		newPassAttempt := func(id string, atMs, costUnits, remainingUnits int64) history.Attempt {
			return history.Attempt{
				Span:    history.Span{Start: time.Duration(atMs)},
				Request: history.Request{Tenant: "t", ID: id, CostUnits: costUnits, Reserve: id == "a"},
				Result:  history.Decided,
				Verdict: api.Verdict{
					Allowed:             true,
					DecidedAtMs:         epochMs + atMs,
					RemainingMilliunits: remainingUnits * 1000,
				},
			}
		}
		first := history.Settlement{ID: "a", CostUnits: 2, Response: api.Settlement{
			ReservedUnits:       8,
			CostUnits:           2,
			SettledAtMs:         epochMs + c.afterMs,
			RefundedMilliunits:  c.refundedUnits * 1000,
			RemainingUnits:      c.remainingUnits,
			RemainingMilliunits: c.remainingUnits * 1000,
		}}
		repeat := first
		repeat.Response.Replayed = c.retryIsReplay
		h := &history.History{
			Customers: []history.Customer{
				{Tenant: "t", Algorithm: history.TokenBucket, CapacityUnits: 10, RefillUnits: 10, PeriodMs: 1000},
			},
			Attempts: []history.Attempt{
				newPassAttempt("a", 0, 8, 2),
				newPassAttempt("b", c.afterMs, 5, c.laterRemainingUnits),
			},
			Settlements: []history.Settlement{first, repeat},
		}
		if f := Run(h, AlgorithmsExact)[0]; f.Outcome != c.expected {
			t.Errorf("%s: %s, expected %s: %v", name, f.Outcome, c.expected, f.Details)
		}
	}
}
