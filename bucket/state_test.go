package bucket_test

import (
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

const dayMs = 24 * 60 * 60 * 1000

func newTokenBucketLimit(capacity, units, periodMs int64) bucket.Limit {
	return bucket.Limit{CapacityUnits: capacity, Refill: bucket.Rate{Units: units, PeriodMs: periodMs}}
}

func int64UpTo(maxValue int64) *rapid.Generator[int64] {
	return rapid.OneOf(rapid.Int64Range(1, min(maxValue, 50)), rapid.Int64Range(1, min(maxValue, 100_000)),
		rapid.Int64Range(1, maxValue))
}

var tokenBucketLimits = rapid.Custom(func(t *rapid.T) bucket.Limit {
	return newTokenBucketLimit(int64UpTo(bucket.MaxUnits).Draw(t, "capacity"),
		int64UpTo(bucket.MaxUnits).Draw(t, "units"), int64UpTo(bucket.MaxPeriodMs).Draw(t, "period"))
})

// rationalModel is a reference token bucket that uses exact rational arithmetic.
type rationalModel struct {
	limit    bucket.Limit
	spent    *big.Rat
	overflow *big.Rat // milliunits per millisecond, while spent is above the capacity
}

func toMilli(units int64) *big.Rat { return big.NewRat(units*bucket.MilliPerUnit, 1) }

func toMilliPerMs(r bucket.Rate) *big.Rat { return big.NewRat(r.Units*bucket.MilliPerUnit, r.PeriodMs) }

func subtract(a, b *big.Rat) *big.Rat { return new(big.Rat).Sub(a, b) }

func floor(r *big.Rat) int64 { return new(big.Int).Div(r.Num(), r.Denom()).Int64() }

func (e *rationalModel) computeBalance() *big.Rat {
	return subtract(toMilli(e.limit.CapacityUnits), e.spent)
}

func (e *rationalModel) advanceTime(ms int64) {
	remainingMs := big.NewRat(ms, 1)
	if excess := new(big.Rat).Neg(e.computeBalance()); excess.Sign() > 0 {
		needed := new(big.Rat).Quo(excess, e.overflow)
		if needed.Cmp(remainingMs) > 0 {
			e.spent = subtract(e.spent, remainingMs.Mul(remainingMs, e.overflow))
			return
		}
		e.spent, remainingMs = toMilli(e.limit.CapacityUnits), subtract(remainingMs, needed)
	}
	if e.spent = subtract(e.spent, remainingMs.Mul(remainingMs, toMilliPerMs(e.limit.Refill))); e.spent.Sign() < 0 {
		e.spent = new(big.Rat)
	}
}

func (e *rationalModel) tryCharge(cost int64) bool {
	fits := e.computeBalance().Cmp(toMilli(cost)) >= 0
	if fits {
		e.spent = new(big.Rat).Add(e.spent, toMilli(cost))
	}
	return fits
}

func (e *rationalModel) changeLimit(to bucket.Limit) {
	if e.computeBalance().Sign() >= 0 {
		e.overflow = toMilliPerMs(e.limit.Refill)
	}
	if toMilliPerMs(to.Refill).Cmp(e.overflow) > 0 {
		e.overflow = toMilliPerMs(to.Refill)
	}
	e.limit = to
}

func TestBalancesMatchRationalModel(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		limit := tokenBucketLimits.Draw(t, "limit")
		model, state, nowMs := rationalModel{limit: limit, spent: new(big.Rat)}, bucket.State{}, int64(1)
		for range 100 {
			gapMs, cost := int64UpTo(400*dayMs).Draw(t, "gap")-1, int64UpTo(limit.CapacityUnits).Draw(t, "cost")
			nowMs += gapMs
			model.advanceTime(gapMs)
			var verdict bucket.Verdict
			state, verdict = bucket.TryCharge(state, limit, nowMs, cost)
			if expected := model.tryCharge(cost); verdict.Allowed != expected ||
				verdict.RemainingMilli != floor(model.computeBalance()) {
				t.Fatalf("actual %+v, expected allowed %v with %v left", verdict, expected, model.computeBalance())
			}
		}
	})
}

// newLimitGenerator generates limits of any algorithm from units and periodMs.
func newLimitGenerator(units, periodMs *rapid.Generator[int64]) *rapid.Generator[bucket.Limit] {
	return rapid.Custom(func(t *rapid.T) bucket.Limit {
		algorithm := bucket.Algorithm(rapid.IntRange(0, 4).Draw(t, "algorithm"))
		if algorithm.IsWindowed() {
			return newWindowLimit(algorithm, units.Draw(t, "capacity"), periodMs.Draw(t, "window"))
		}
		limit := newTokenBucketLimit(units.Draw(t, "capacity"), units.Draw(t, "units"), periodMs.Draw(t, "period"))
		limit.Algorithm = algorithm
		return limit
	})
}

var anyLimits = newLimitGenerator(int64UpTo(bucket.MaxUnits), int64UpTo(bucket.MaxPeriodMs))

// runRandomOperations applies random charges, refunds and limit changes, and calls check after each.
func runRandomOperations(t *rapid.T, check func(state bucket.State, limit bucket.Limit, nowMs int64)) {
	limit, state, nowMs := anyLimits.Draw(t, "limit"), bucket.State{}, int64(startMs)
	for range 60 {
		nowMs += int64UpTo(dayMs).Draw(t, "gap") - 1
		state, _ = bucket.TryCharge(state, limit, nowMs, int64UpTo(limit.CapacityUnits).Draw(t, "cost"))
		switch next := limit; rapid.IntRange(0, 6).Draw(t, "action") {
		case 1, 2:
			next = anyLimits.Draw(t, "next")
			state, limit = bucket.ChangeLimit(state, limit, next, nowMs), next
		case 3:
			next.CapacityUnits = int64UpTo(bucket.MaxUnits).Draw(t, "resized")
			if next.Algorithm == bucket.FixedWindow {
				next.Calendar = next.Calendar.WithOffset(int64UpTo(dayMs).Draw(t, "offset"), nowMs)
			}
			state, limit = bucket.ChangeLimit(state, limit, next, nowMs), next
		case 4:
			state = chargeCopy(state, limit, nowMs, int64UpTo(bucket.MaxUnits).Draw(t, "excess"))
		case 5:
			state = refundCopy(state, limit, nowMs, nowMs+1-int64UpTo(dayMs).Draw(t, "age"),
				int64UpTo(bucket.MaxUnits).Draw(t, "refund"))
		}
		if !state.IsValid(&limit) {
			t.Fatalf("%+v is not valid under %+v", state, limit)
		}
		check(state, limit, nowMs)
	}
}

func areStatesEqual(a, b bucket.State) bool {
	sameLog := slices.Equal(slices.Collect(a.Log.Entries), slices.Collect(b.Log.Entries))
	a.Log = b.Log
	return sameLog && a == b
}

func TestRetryAfterIsMinimal(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		runRandomOperations(t, func(state bucket.State, limit bucket.Limit, nowMs int64) {
			cost := int64UpTo(limit.CapacityUnits).Draw(t, "probe")
			state, verdict := bucket.TryCharge(state, limit, nowMs, cost)
			if verdict.Allowed || verdict.RetryAfterMs == bucket.MaxWaitMs {
				return
			}
			_, early := bucket.TryCharge(state, limit, nowMs+verdict.RetryAfterMs-1, cost)
			_, onTime := bucket.TryCharge(state, limit, nowMs+verdict.RetryAfterMs, cost)
			if early.Allowed || !onTime.Allowed {
				t.Fatalf("RetryAfterMs is %d: 1 ms earlier %+v, on time %+v", verdict.RetryAfterMs, early, onTime)
			}
		})
	})
}

func TestAdvanceIsIndependentOfStepSize(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		runRandomOperations(t, func(state bucket.State, limit bucket.Limit, nowMs int64) {
			midMs := nowMs + int64UpTo(dayMs).Draw(t, "first")
			endMs := midMs + int64UpTo(dayMs).Draw(t, "second")
			once := advanceCopy(state, limit, endMs)
			twice := advanceCopy(advanceCopy(state, limit, midMs), limit, endMs)
			if !areStatesEqual(once, twice) {
				t.Fatalf("in one step %+v, in two %+v", once, twice)
			}
		})
	})
}

// A change may round a fraction of a milliunit against the caller, but never in its favor.
func TestChangeLimitRoundsUpByLessThanOneMilliunit(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		from, to := tokenBucketLimits.Draw(t, "from"), tokenBucketLimits.Draw(t, "to")
		model := rationalModel{limit: from, spent: new(big.Rat)}
		cost := from.CapacityUnits + 1 - int64UpTo(from.CapacityUnits).Draw(t, "unspent")
		state, _ := bucket.TryCharge(bucket.State{}, from, 1, cost)
		model.tryCharge(cost)
		// Whole periods leave no fraction to round, so that the rest can be compared closely.
		beforeMs, afterMs := from.Refill.PeriodMs*rapid.Int64Range(0, 2).
			Draw(t, "periods"),
			int64UpTo(400*dayMs).Draw(t, "after")
		model.advanceTime(beforeMs)
		model.changeLimit(to)
		model.advanceTime(afterMs)
		state = advanceCopy(bucket.ChangeLimit(state, from, to, 1+beforeMs), to, 1+beforeMs+afterMs)
		if lost := subtract(big.NewRat(state.SpentMilli, 1), model.spent); lost.Sign() < 0 ||
			lost.Cmp(big.NewRat(1, 1)) >= 0 {
			t.Fatalf("spent %d, exactly %v", state.SpentMilli, model.spent)
		}
	})
}

func TestLimitChangesNeverExceedLargestCapacityAndFastestRate(t *testing.T) {
	small := rapid.Custom(func(t *rapid.T) bucket.Limit {
		return newTokenBucketLimit(rapid.Int64Range(1, 30).Draw(t, "capacity"), rapid.Int64Range(1, 9).Draw(t, "units"),
			rapid.Int64Range(1, 90).Draw(t, "period"))
	})
	proptest.Check(t, func(t *rapid.T) {
		choices := rapid.SliceOfN(small, 2, 4).Draw(t, "limits")
		best := choices[0]
		for _, limit := range choices {
			best.CapacityUnits = max(best.CapacityUnits, limit.CapacityUnits)
			if limit.Refill.IsFasterThan(best.Refill) {
				best.Refill = limit.Refill
			}
		}
		bound := rationalModel{limit: best, spent: new(big.Rat)}
		limit, state, nowMs := choices[0], bucket.State{}, int64(1)
		for range 200 {
			gapMs, next := rapid.Int64Range(0, 20).Draw(t, "gap"), rapid.SampledFrom(choices).Draw(t, "next")
			nowMs += gapMs
			bound.advanceTime(gapMs)
			state, limit = bucket.ChangeLimit(state, limit, next, nowMs), next
			cost := rapid.Int64Range(1, limit.CapacityUnits).Draw(t, "cost")
			var verdict bucket.Verdict
			if state, verdict = bucket.TryCharge(state, limit, nowMs, cost); verdict.Allowed && !bound.tryCharge(cost) {
				t.Fatalf("admitted %d with only %v milliunits left under %+v", cost, bound.computeBalance(), best)
			}
		}
	})
}

func TestRetryDelayAfterDowngradeIsAtMostBothRefillTimes(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		from, to := tokenBucketLimits.Draw(t, "from"), tokenBucketLimits.Draw(t, "to")
		state, _ := bucket.TryCharge(bucket.State{}, from, 1, from.CapacityUnits)
		_, verdict := bucket.TryCharge(bucket.ChangeLimit(state, from, to, 1), to, 1, to.CapacityUnits)
		if maxWaitMs := from.FullRefillMs() + to.FullRefillMs(); verdict.Allowed || verdict.RetryAfterMs > maxWaitMs {
			t.Fatalf("actual %+v, expected a denial with a wait of at most %d ms", verdict, maxWaitMs)
		}
	})
}

func TestFractionalRefillIsExact(t *testing.T) {
	limit, state, passed := newTokenBucketLimit(10, 10, 30_000), bucket.State{}, 0
	for second := range int64(31) {
		var verdict bucket.Verdict
		if state, verdict = bucket.TryCharge(state, limit, second*1000, 1); verdict.Allowed {
			passed++
		}
	}
	if passed != 20 {
		t.Fatalf("%d of 31 passed, expected 20", passed)
	}
}

func TestLongIdlePeriodDoesNotOverflow(t *testing.T) {
	limit := newTokenBucketLimit(1e9, 1e9, 1000)
	state, _ := bucket.TryCharge(bucket.State{}, limit, 1, 1e9)
	if _, verdict := bucket.TryCharge(state, limit, 400*dayMs, 1); !verdict.Allowed ||
		verdict.RemainingMilli != 999_999_999_000 {
		t.Fatalf("actual %+v", verdict)
	}
}

func TestEarlierTimeDoesNotRefill(t *testing.T) {
	limit := newTokenBucketLimit(10, 10, 1000)
	state, _ := bucket.TryCharge(bucket.State{}, limit, 5000, 10)
	for i := range int64(20) {
		var verdict bucket.Verdict
		if state, verdict = bucket.TryCharge(state, limit, 4000+i%2*1000, 1); verdict.Allowed {
			t.Fatalf("request %d passed", i)
		}
	}
}

// advanceCopy, chargeCopy and refundCopy apply the corresponding method to a copy of state.
func advanceCopy(state bucket.State, limit bucket.Limit, nowMs int64) bucket.State {
	state.Advance(&limit, nowMs)
	return state
}

func chargeCopy(state bucket.State, limit bucket.Limit, nowMs, costUnits int64) bucket.State {
	state.Charge(&limit, nowMs, costUnits)
	return state
}

func refundCopy(state bucket.State, limit bucket.Limit, nowMs, chargedAtMs, milli int64) bucket.State {
	state.Refund(&limit, nowMs, chargedAtMs, milli)
	return state
}
