package bucket_test

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

func TestChangeLimitPreservesSpentAmount(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		runRandomOperations(t, func(state bucket.State, limit bucket.Limit, nowMs int64) {
			other := anyLimits.Draw(t, "other")
			changed := bucket.ChangeLimit(state, limit, other, nowMs)
			// Only a Debt can add to it.
			isKept := func(s bucket.State) bool {
				return state.SpentMilli <= s.SpentMilli && s.SpentMilli <= max(state.SpentMilli, state.Debt.Milli)
			}
			if reverted := bucket.ChangeLimit(changed, other, limit, nowMs); !isKept(changed) || !isKept(reverted) {
				t.Fatalf("spent %d, then %d, then %d", state.SpentMilli, changed.SpentMilli, reverted.SpentMilli)
			}
		})
	})
}

// The caller consumes all available capacity, and switches limits in a cycle that may align with
// the boundaries of a window.
func TestSwitchingAlgorithmsNeverExceedsFastestRate(t *testing.T) {
	small := newLimitGenerator(rapid.Int64Range(4, 8), rapid.SampledFrom([]int64{6, 12, 12, 24}))
	proptest.Check(t, func(t *rapid.T) {
		choices := rapid.SliceOfN(small, 2, 3).Draw(t, "limits")
		var burst, boundary int64
		fastest := choices[0].Rate()
		for _, limit := range choices {
			if burst = max(burst, limit.CapacityUnits); limit.Algorithm == bucket.FixedWindow {
				boundary = max(boundary, limit.CapacityUnits)
			}
			if limit.Rate().IsFasterThan(fastest) {
				fastest = limit.Rate()
			}
		}
		for range 30 {
			cycle := rapid.SliceOfN(rapid.SampledFrom(choices), 2, 2).Draw(t, "pair")
			from, length := rapid.Int64Range(0, 11).Draw(t, "from"), rapid.Int64Range(1, 11).Draw(t, "length")
			limit, state, admitted := cycle[0], bucket.State{}, int64(0)
			for ms := range int64(300) {
				next := cycle[0]
				if (ms+from)%12 < length {
					next = cycle[1]
				}
				if next != limit {
					state, limit = bucket.ChangeLimit(state, limit, next, startMs+ms), next
				}
				for state.TryCharge(&limit, startMs+ms, 1).Allowed {
					admitted++
				}
				refilled := new(big.Rat).Mul(toMilliPerMs(fastest), big.NewRat(ms, 1))
				if subtract(toMilli(admitted-burst-boundary), refilled).Sign() > 0 {
					t.Fatalf("%d admitted in %d ms under %+v", admitted, ms, cycle)
				}
			}
		}
	})
}

func TestSwitchingToFixedWindowAtBoundariesGainsNoCapacity(t *testing.T) {
	fixed, steady := newWindowLimit(bucket.FixedWindow, 100, 1000), newTokenBucketLimit(100, 100, 1000)
	state, admitted := bucket.State{}, 0
	drain := func(limit bucket.Limit, nowMs int64) {
		for state.TryCharge(&limit, nowMs, 1).Allowed {
			admitted++
		}
	}
	for boundaryMs := int64(startMs); boundaryMs < startMs+50_000; boundaryMs += 1000 {
		state = bucket.ChangeLimit(state, steady, fixed, boundaryMs-1)
		drain(fixed, boundaryMs-1)
		state = bucket.ChangeLimit(state, fixed, steady, boundaryMs)
		drain(steady, boundaryMs)
	}
	if admitted > 100+50*100 {
		t.Fatalf("%d admitted in 50 windows of 100", admitted)
	}
}

func TestRetryDelayAfterChangeLimitIsBounded(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		from, to := anyLimits.Draw(t, "from"), anyLimits.Draw(t, "to")
		state, _ := bucket.TryCharge(bucket.State{}, from, startMs, from.CapacityUnits)
		_, verdict := bucket.TryCharge(bucket.ChangeLimit(state, from, to, startMs), to, startMs, to.CapacityUnits)
		maxWaitMs := from.FullRefillMs() + to.FullRefillMs()
		if to.Algorithm == bucket.SlidingCounter {
			maxWaitMs += to.WindowMs
		}
		if verdict.Allowed || verdict.RetryAfterMs > maxWaitMs {
			t.Fatalf("actual %+v, expected a denial with a wait of at most %d ms", verdict, maxWaitMs)
		}
	})
}

func TestLeavingFixedWindowRepaysOnlyTheAdvance(t *testing.T) {
	from, to := newWindowLimit(bucket.FixedWindow, 960, dayMs), newTokenBucketLimit(10, 10, hourMs)
	to.Algorithm = bucket.LeakyBucket
	leave := func(previousUnits, currentUnits int64) bucket.State {
		state, _ := bucket.TryCharge(bucket.State{}, from, dayMs-1, previousUnits)
		state, _ = bucket.TryCharge(state, from, dayMs, currentUnits)
		return bucket.ChangeLimit(state, from, to, dayMs)
	}
	for _, c := range []struct{ previous, current, waitMs int64 }{
		{480, 490, 25 * hourMs}, {960, 10, 25*hourMs - 1}, {960, 490, 25 * hourMs},
	} {
		_, verdict := bucket.TryCharge(leave(c.previous, c.current), to, dayMs, 10)
		if verdict.RetryAfterMs != c.waitMs {
			t.Errorf("%+v: actual %+v", c, verdict)
		}
	}
	if _, verdict := bucket.TryCharge(leave(960, 5), to, dayMs, 5); !verdict.Allowed || verdict.DelayMs != hourMs/2 {
		t.Errorf("with a half-full queue: %+v", verdict)
	}
}

// The caller is on the small limit all day, and on the fixed window around midnight.
func TestOverflowAndBoundaryDoNotReleaseCapacityTwice(t *testing.T) {
	fixed, small := newWindowLimit(bucket.FixedWindow, 100, 1000), newTokenBucketLimit(1, 1, 1000)
	state, admitted := bucket.State{}, 0
	for boundaryMs := int64(startMs); boundaryMs < startMs+50_000; boundaryMs += 1000 {
		state = bucket.ChangeLimit(state, small, fixed, boundaryMs-1)
		for _, nowMs := range []int64{boundaryMs - 1, boundaryMs} {
			for state.TryCharge(&fixed, nowMs, 1).Allowed {
				admitted++
			}
		}
		state = bucket.ChangeLimit(state, fixed, small, boundaryMs)
	}
	if admitted > 100+50*100 {
		t.Fatalf("%d admitted in 50 windows of 100", admitted)
	}
}

// runGreedyCaller tries to charge a fixed window once per millisecond while its calendar
// is corrected to offsets. It returns the times of the allowed charges.
func runGreedyCaller(
	windowMs, durationMs int64,
	offsets map[int64]int64,
	isIdle func(ms int64) bool,
) (grantsMs []int64) {
	limit, state := newWindowLimit(bucket.FixedWindow, 1, windowMs), bucket.State{}
	for ms := range durationMs {
		if state.IsEvictable(&limit, startMs+ms) {
			state = bucket.State{}
		}
		if offsetMs, corrected := offsets[ms]; corrected {
			next := limit
			next.Calendar = limit.Calendar.WithOffset(offsetMs, startMs+ms)
			state, limit = bucket.ChangeLimit(state, limit, next, startMs+ms), next
		}
		if !isIdle(ms) && state.TryCharge(&limit, startMs+ms, 1).Allowed {
			grantsMs = append(grantsMs, ms)
		}
	}
	return grantsMs
}

func TestClosedWindowNeverReopens(t *testing.T) {
	const windowMs = 100
	proptest.Check(t, func(t *rapid.T) {
		atMs, backMs := rapid.Int64Range(100, 300).Draw(t, "at"), rapid.Int64Range(1, windowMs-1).Draw(t, "back")
		idleMs := rapid.Int64Range(0, 100).Draw(t, "idle")
		granted := map[int64]bool{}
		isIdle := func(ms int64) bool { return atMs-idleMs <= ms && ms < atMs }
		for _, ms := range runGreedyCaller(windowMs, 800, map[int64]int64{atMs: -backMs}, isIdle) {
			latestDateMs := ms
			if ms >= atMs {
				latestDateMs = max(atMs, ms-backMs)
			}
			if granted[latestDateMs/windowMs] {
				t.Fatalf("window %d granted its capacity twice", latestDateMs/windowMs)
			}
			granted[latestDateMs/windowMs] = true
		}
		if !granted[5] || !granted[6] {
			t.Fatalf("later windows granted no capacity: %v", granted)
		}
	})
}

func TestIncorrectCalendarCausesNoRefillOrLockout(t *testing.T) {
	const windowMs = 100
	proptest.Check(t, func(t *rapid.T) {
		wrongMs := rapid.Int64Range(-50*365*dayMs, 50*365*dayMs).Draw(t, "wrong")
		fromMs, untilMs := rapid.Int64Range(1, 300).Draw(t, "from"), rapid.Int64Range(301, 600).Draw(t, "until")
		grantsMs := runGreedyCaller(windowMs, 1001, map[int64]int64{fromMs: wrongMs, untilMs: 0},
			func(int64) bool { return false })
		for i := 1; i < len(grantsMs); i++ {
			if grantsMs[i]-grantsMs[i-1] > 3*windowMs {
				t.Fatalf("locked out: %v", grantsMs)
			}
		}
		if grantsMs[1] < windowMs || len(grantsMs) > 12 || grantsMs[len(grantsMs)-1] != 1000 {
			t.Fatalf("actual capacity at %v", grantsMs)
		}
	})
}
