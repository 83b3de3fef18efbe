package bucket_test

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

func TestRetryDelayAfterLeavingFixedWindowIsBounded(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		from := newWindowLimit(bucket.FixedWindow, rapid.Int64Range(100, 1000).Draw(t, "capacity"), dayMs)
		to := newLimitGenerator(int64UpTo(1000), int64UpTo(2*dayMs)).Draw(t, "to")
		nowMs := dayMs + int64UpTo(dayMs).Draw(t, "elapsed") - 1
		state, _ := bucket.TryCharge(bucket.State{}, from, dayMs-1,
			from.CapacityUnits+1-int64UpTo(100).Draw(t, "unused before"))
		state, _ = bucket.TryCharge(state, from, nowMs, from.CapacityUnits+1-int64UpTo(100).Draw(t, "unused"))
		_, verdict := bucket.TryCharge(bucket.ChangeLimit(state, from, to, nowMs), to, nowMs, to.CapacityUnits)
		maxWaitMs := from.FullRefillMs() + to.FullRefillMs()
		if to.Algorithm == bucket.SlidingCounter {
			maxWaitMs += to.WindowMs
		}
		if verdict.RetryAfterMs > maxWaitMs {
			t.Fatalf("actual %+v, expected a wait of at most %d ms", verdict, maxWaitMs)
		}
	})
}

// The caller consumes all capacity. It is on the fixed window around a boundary, then on
// a small limit, and then on a third limit until the next boundary that it visits.
func TestDeferredExcessNeverExceedsFastestRate(t *testing.T) {
	const capacity, windowMs = 24, 12
	fixed := newWindowLimit(bucket.FixedWindow, capacity, windowMs)
	drawLimit := func(t *rapid.T, maxCapacity int64) bucket.Limit {
		return newLimitGenerator(rapid.Int64Range(1, maxCapacity), rapid.SampledFrom([]int64{1, 2, 6, 12, 24})).
			Filter(func(l bucket.Limit) bool { return !l.Rate().IsFasterThan(fixed.Rate()) }).Draw(t, "limit")
	}
	proptest.Check(t, func(t *rapid.T) {
		small, third := drawLimit(t, 6), drawLimit(t, capacity)
		cycleMs := windowMs * rapid.Int64Range(1, 4).Draw(t, "windows")
		smallUntilMs := rapid.Int64Range(2, cycleMs-1).Draw(t, "small until")
		limit, state, admitted := fixed, bucket.State{}, int64(0)
		for elapsedMs := range 30 * cycleMs {
			next, nowMs := third, 10*windowMs-1+elapsedMs
			if phaseMs := elapsedMs % cycleMs; phaseMs < 2 {
				next = fixed
			} else if phaseMs <= smallUntilMs {
				next = small
			}
			if next != limit {
				state, limit = bucket.ChangeLimit(state, limit, next, nowMs), next
			}
			for state.TryCharge(&limit, nowMs, 1).Allowed {
				admitted++
			}
			refilled := new(big.Rat).Mul(toMilliPerMs(fixed.Rate()), big.NewRat(elapsedMs, 1))
			if subtract(toMilli(admitted-2*capacity), refilled).Sign() > 0 || !state.IsValid(&limit) {
				t.Fatalf("%d admitted in %d ms, with state %+v", admitted, elapsedMs, state)
			}
		}
	})
}
