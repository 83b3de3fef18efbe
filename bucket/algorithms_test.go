package bucket_test

import (
	"math/big"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

const startMs = 1_800_000_000_000

var windowedAlgorithms = []bucket.Algorithm{bucket.FixedWindow, bucket.SlidingLog, bucket.SlidingCounter}

func newWindowLimit(algorithm bucket.Algorithm, capacity, windowMs int64) bucket.Limit {
	return bucket.Limit{Algorithm: algorithm, CapacityUnits: capacity, WindowMs: windowMs}
}

// windowModel is a reference window algorithm that stores every charge and recomputes the sum.
type windowModel struct {
	limit   bucket.Limit
	charges []bucket.LogEntry
}

func (h *windowModel) windowNumber(ms int64) int64 {
	if date := time.UnixMilli(ms + h.limit.Calendar.OffsetMs).UTC(); h.limit.Monthly {
		return int64(date.Year())*12 + int64(date.Month())
	}
	return (ms + h.limit.Calendar.OffsetMs) / h.limit.WindowMs
}

func (h *windowModel) computeBalance(nowMs int64) *big.Rat {
	balance, windowMs := toMilli(h.limit.CapacityUnits), h.limit.WindowMs
	for _, c := range h.charges {
		weight := new(big.Rat)
		switch age := h.windowNumber(nowMs) - h.windowNumber(c.AtMs); {
		case age == 0, h.limit.Algorithm == bucket.SlidingLog && nowMs-c.AtMs < windowMs:
			weight.SetInt64(1)
		case age == 1 && h.limit.Algorithm == bucket.SlidingCounter:
			weight.SetFrac64(windowMs-nowMs%windowMs, windowMs)
		}
		balance = subtract(balance, weight.Mul(weight, big.NewRat(c.Milli, 1)))
	}
	return balance
}

func TestWindowAlgorithmsMatchReferenceModel(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		limit := newWindowLimit(rapid.SampledFrom(windowedAlgorithms).Draw(t, "algorithm"),
			int64UpTo(bucket.MaxUnits).Draw(t, "capacity"), int64UpTo(bucket.MaxPeriodMs).Draw(t, "window"))
		if limit.Algorithm == bucket.FixedWindow {
			limit.Calendar.OffsetMs = rapid.Int64Range(-dayMs, dayMs).Draw(t, "offset")
			if limit.Monthly = rapid.Bool().Draw(t, "monthly"); limit.Monthly {
				limit.WindowMs = bucket.MonthMs
			}
		}
		model, state, nowMs := windowModel{limit: limit}, bucket.State{}, int64(startMs)
		for range 60 {
			nowMs += rapid.Int64Range(0, limit.WindowMs).Draw(t, "gap")
			if n := len(model.charges); n > 0 && rapid.IntRange(0, 3).Draw(t, "refund") == 3 {
				c := &model.charges[n-1-rapid.IntRange(0, n-1).Draw(t, "which")]
				if single := (windowModel{limit, []bucket.LogEntry{*c}}); single.computeBalance(nowMs).
					Cmp(toMilli(limit.CapacityUnits)) <
					0 {
					amount := min(rapid.Int64Range(0, c.Milli).Draw(t, "amount"),
						advanceCopy(state, limit, nowMs).SpentMilli)
					state, c.Milli = refundCopy(state, limit, nowMs, c.AtMs, amount), c.Milli-amount
				}
			}
			cost := int64UpTo(limit.CapacityUnits).Draw(t, "cost")
			fits := model.computeBalance(nowMs).Cmp(toMilli(cost)) >= 0
			if fits {
				model.charges = append(model.charges, bucket.LogEntry{AtMs: nowMs, Milli: cost * bucket.MilliPerUnit})
			}
			if actual := state.TryCharge(&limit, nowMs, cost); actual.Allowed != fits ||
				actual.RemainingMilli != floor(model.computeBalance(nowMs)) {
				t.Fatalf("actual %+v, expected allowed %v with %v left", actual, fits, model.computeBalance(nowMs))
			}
		}
	})
}

func TestLeakyBucketDelaysUntilEarlierCostsHaveDrained(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		limit := newTokenBucketLimit(int64UpTo(1000).Draw(t, "capacity"), int64UpTo(1000).Draw(t, "units"),
			int64UpTo(1000).Draw(t, "period"))
		limit.Algorithm = bucket.LeakyBucket
		// Times are scaled by Refill.Units, so that they remain integers.
		state, nowMs, freeAt, stepsPerMs := bucket.State{}, int64(1), int64(0), limit.Refill.Units
		for range 100 {
			nowMs += int64UpTo(100).Draw(t, "gap") - 1
			cost := int64UpTo(limit.CapacityUnits).Draw(t, "cost")
			queued := max(0, freeAt-nowMs*stepsPerMs)
			expected := bucket.Verdict{
				Allowed: queued+cost*limit.Refill.PeriodMs <= limit.CapacityUnits*limit.Refill.PeriodMs,
			}
			if expected.Allowed {
				expected.DelayMs = (queued + stepsPerMs - 1) / stepsPerMs
				freeAt = nowMs*stepsPerMs + queued + cost*limit.Refill.PeriodMs
			}
			if actual := state.TryCharge(&limit, nowMs, cost); actual.Allowed != expected.Allowed ||
				actual.DelayMs != expected.DelayMs {
				t.Fatalf("actual %+v, expected %+v", actual, expected)
			}
		}
	})
}

func TestMonthlyWindowMatchesUTCCalendar(t *testing.T) {
	limit := newWindowLimit(bucket.FixedWindow, 1, bucket.MonthMs)
	limit.Monthly = true
	for day := time.Date(1890, 1, 1, 23, 59, 59, 999e6, time.UTC); day.Year() < 2410; day = day.AddDate(0, 0, 1) {
		limit.Calendar.OffsetMs = day.UnixMilli() - startMs
		state, _ := bucket.TryCharge(bucket.State{}, limit, startMs, 1)
		expected := time.Date(day.Year(), day.Month()+1, 1, 0, 0, 0, 0, time.UTC).Sub(day).Milliseconds()
		if actual := state.FullInMs(&limit, startMs); actual != expected {
			t.Fatalf("on %v the month has %d ms left, expected %d", day, actual, expected)
		}
	}
}

func TestLongLogIsBoundedAndNeverOverAdmits(t *testing.T) {
	const capacity, windowMs = 20_000, 100_000
	limit, state := newWindowLimit(bucket.SlidingLog, capacity, windowMs), bucket.State{}
	var admitted []int64
	since := func(ms int64) int { at, _ := slices.BinarySearch(admitted, ms); return len(admitted) - at }
	for nowMs := int64(startMs); nowMs < startMs+4*windowMs; nowMs += 1 + nowMs%7 {
		const stepMs = windowMs/bucket.ExactLogEntries + 1
		if state.TryCharge(&limit, nowMs, 1).Allowed {
			admitted = append(admitted, nowMs)
		} else if since(nowMs-windowMs-stepMs) < capacity {
			t.Fatalf("denied with %d in the window and a step", since(nowMs-windowMs-stepMs))
		}
		if since(nowMs-windowMs+1) > capacity || state.Log.Len() > bucket.MaxLogEntries {
			t.Fatalf("%d admitted in one window, with %d entries", since(nowMs-windowMs+1), state.Log.Len())
		}
	}
}

func TestLogVersionsAreIndependent(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		limit := newWindowLimit(bucket.SlidingLog, 1000, 100)
		states, entries := []bucket.State{{AtMs: startMs}}, [][]bucket.LogEntry{nil}
		for range 300 {
			from := max(0, len(states)-1-rapid.SampledFrom([]int{0, 0, 0, 0, 0, 1, 3}).Draw(t, "back"))
			state, amount := states[from], rapid.Int64Range(1, 9).Draw(t, "amount")
			expected := bucket.State{
				AtMs:       state.AtMs,
				SpentMilli: state.SpentMilli,
				Log:        bucket.NewLog(slices.Values(entries[from])),
			}
			if nowMs := state.AtMs + amount%3; rapid.Bool().Draw(t, "refund") {
				state = refundCopy(state, limit, nowMs, nowMs-amount*5, 700)
				expected = refundCopy(expected, limit, nowMs, nowMs-amount*5, 700)
			} else {
				state, expected = chargeCopy(state, limit, nowMs, amount), chargeCopy(expected, limit, nowMs, amount)
			}
			states, entries = append(states, state), append(entries, slices.Collect(expected.Log.Entries))
		}
		for i, state := range states {
			if actual := slices.Collect(state.Log.Entries); !slices.Equal(actual, entries[i]) ||
				!state.IsValid(&limit) {
				t.Fatalf("version %d has %v, expected %v", i, actual, entries[i])
			}
		}
	})
}

// A request that another limit denies leaves a version of the log unused.
func TestChargingLongLogDoesNotCopyIt(t *testing.T) {
	limit, state, nowMs := newWindowLimit(bucket.SlidingLog, 1e9, 4000), bucket.State{}, int64(startMs)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 50_000 {
		nowMs++
		bucket.TryCharge(state, limit, nowMs, 2)
		state.TryCharge(&limit, nowMs, 1)
	}
	runtime.ReadMemStats(&after)
	if perTake := (after.TotalAlloc - before.TotalAlloc) / 100_000; state.Log.Len() != 4000 || perTake > 1000 {
		t.Fatalf("%d bytes allocated per charge to a log of %d entries", perTake, state.Log.Len())
	}
}
