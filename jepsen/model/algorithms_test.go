package model

import (
	"testing"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

// Each limit allows 10 units a second, and 8 were admitted at 900 ms.
func TestEvaluateMatchesWorkedExamples(t *testing.T) {
	for _, c := range []struct {
		algorithm        string
		nowMs, costUnits int64
		expected         Result
	}{
		{history.TokenBucket, 1000, 5, Result{RemainingMilli: 3000, RetryAfterMs: 200}},
		{history.LeakyBucket, 1000, 2, Result{Allowed: true, RemainingMilli: 1000, DelayMs: 700}},
		{history.FixedWindow, 999, 5, Result{RemainingMilli: 2000, RetryAfterMs: 1}},
		{history.FixedWindow, 1000, 5, Result{Allowed: true, RemainingMilli: 5000}},
		{history.SlidingLog, 1000, 5, Result{RemainingMilli: 2000, RetryAfterMs: 900}},
		{history.SlidingCounter, 1250, 5, Result{RemainingMilli: 4000, RetryAfterMs: 125}},
	} {
		limit := Customer{
			Customer: history.Customer{Algorithm: c.algorithm, CapacityUnits: 10, RefillUnits: 10, PeriodMs: 1000},
		}
		limit.Admit(900, 8)
		if actual := limit.Evaluate(c.nowMs, c.costUnits); actual != c.expected {
			t.Errorf("%s at %d: actual %+v, expected %+v", c.algorithm, c.nowMs, actual, c.expected)
		}
	}
}
