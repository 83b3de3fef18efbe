package fsm_test

import (
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestLeavingFixedWindowCapsRetryDelayFromLevel2(t *testing.T) {
	daily := formatTier("name: base, algorithm: fixed_window, capacity: 960, window: day")
	spendAroundMidnightAndMoveDown := func(level uint64) (r *replica, waitMs int64) {
		r = newReplicaAtLevel(t, level)
		r.mustChange(r.newPolicyChange(daily))
		r.expectStatus(r.nextRequest("u", 960), fsm.Passed)
		r.nowMs += 16 * hourMs
		r.expectStatus(r.nextRequest("u", 960), fsm.Passed)
		r.mustChange(r.newPolicyChange(formatTier("name: base, capacity: 10, refill: 10/1h")))
		return r, r.expectStatus(r.nextRequest("u", 10), fsm.Denied).RetryAfterMs
	}
	if _, waitMs := spendAroundMidnightAndMoveDown(1); waitMs <= 48*hourMs {
		t.Errorf("level 1: actual wait %d ms, expected over 48 h", waitMs)
	}
	r, waitMs := spendAroundMidnightAndMoveDown(2)
	if waitMs != 25*hourMs {
		t.Fatalf("level 2: actual wait %d ms, expected 25 h", waitMs)
	}
	r.nowMs += waitMs
	r.expectStatus(r.nextRequest("u", 10), fsm.Passed)

	// Of the 1,930 units spent, 1,000 have been earned. The other 930 count again under the daily limit.
	r.restart()
	r.mustChange(r.newPolicyChange(daily))
	if actual := r.expectStatus(r.nextRequest("u", 31), fsm.Denied).RemainingMilli; actual/1000 != 30 {
		t.Errorf("actual balance %d milliunits, expected 30 units", actual)
	}
	r.nowMs += 72 * hourMs
	if r.advanceTime(20_000); r.state.Summary().Buckets != 0 {
		t.Error("the bucket was not dropped")
	}
}
