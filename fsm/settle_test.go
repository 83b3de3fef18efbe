package fsm_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

// reserve, peekBalances and expectSpent use principal u.
func (r *replica) reserve(costUnits int64) fsm.Request {
	r.t.Helper()
	request := withKindAndCost(r.nextRequest("u", costUnits), fsm.Reserve, costUnits)
	r.expectStatus(request, fsm.Passed)
	return request
}

func (r *replica) settle(reserved fsm.Request, costUnits int64) fsm.Result {
	r.t.Helper()
	return r.expectStatus(withKindAndCost(reserved, fsm.Settle, costUnits), fsm.Settled)
}

func (r *replica) peekBalances() []fsm.Balance {
	return new(r.expectStatus(withKindAndCost(r.nextRequest("u", 0), fsm.Peek, 0), fsm.Done)).Balances()
}

// expectSpent checks the units spent of each limit, in policy order.
func (r *replica) expectSpent(expected ...int64) {
	r.t.Helper()
	var actual []int64
	for _, balance := range r.peekBalances() {
		actual = append(actual, balance.SpentMilli/bucket.MilliPerUnit)
	}
	if !slices.Equal(actual, expected) {
		r.t.Fatalf("spent %v, expected %v", actual, expected)
	}
}

func TestReservationIsSettledOnce(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		formatTier(formatBaseLimit(100), "name: calls, counts: requests, capacity: 9, refill: 1/24h",
			"name: tenant, per: tenant, capacity: 500, refill: 1/24h"),
	)
	request := r.reserve(60)
	r.expectStatus(withKindAndCost(r.nextRequest("u", 60), fsm.Reserve, 60), fsm.Denied)
	first := r.settle(request, 25)
	r.restart()
	retry := r.settle(request, 25)
	expected := fsm.Settlement{Reservation: first.Number - 2, ReservedUnits: 60, RefundedMilli: 35_000}
	if first.Replayed || !retry.Replayed || first.Settlement() != expected || retry.Settlement() != expected ||
		retry.RemainingMilli != 75_000 {
		t.Errorf("original %+v, retry %+v", first, retry)
	}
	if record := r.records[retry.Number].Decision; record.ReplayOf != first.Number || record.Settlement != expected {
		t.Errorf("the replay's record is %+v", record)
	}
	r.expectStatus(withKindAndCost(request, fsm.Settle, 5), fsm.IDReused)
	r.expectSpent(25, 1, 25)
}

func TestSettlementRequiresOpenReservation(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(100)))
	plain, denied := r.nextRequest("u", 10), withKindAndCost(r.nextRequest("u", 95), fsm.Reserve, 95)
	r.expectStatus(plain, fsm.Passed)
	r.expectStatus(denied, fsm.Denied)
	late := r.reserve(50)
	r.expectStatus(withKindAndCost(plain, fsm.Settle, 0), fsm.NotReserved)
	r.expectStatus(withKindAndCost(denied, fsm.Settle, 0), fsm.NotReserved)
	r.advanceTime(600_000)
	if !r.expectStatus(late, fsm.Passed).Replayed {
		t.Error("the retry of an open reservation was not replayed")
	}
	r.advanceTime(1)
	r.expectStatus(withKindAndCost(late, fsm.Settle, 0), fsm.NotReserved)
	r.expectStatus(late, fsm.Denied)
	r.advanceTime(61_000)
	if actual := r.state.Summary(); actual.Reservations != 0 || actual.Requests != 0 {
		t.Errorf("rows remain after expiry: %+v", actual)
	}
	r.expectSpent(59)
}

func TestSettlementExcessIsChargedAboveCapacity(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier("name: base, capacity: 100, refill: 10/s"))
	request := r.reserve(10)
	r.advanceTime(30_000)
	r.settle(request, 160)
	if actual := r.expectStatus(r.nextRequest("u", 1), fsm.Denied); actual.RetryAfterMs != 5100 {
		t.Errorf("with 150 of 100 spent, the wait is %d ms", actual.RetryAfterMs)
	}
}

func TestRefundsOfOldReservationsCreateNoBurst(t *testing.T) {
	for _, limit := range []string{"refill: 100/10s", "algorithm: leaky_bucket, refill: 100/10s",
		"algorithm: fixed_window, window: 10s", "algorithm: sliding_log, window: 10s",
		"algorithm: sliding_counter, window: 5s"} {
		for _, idleMs := range []int64{10_000, 40_000} {
			r := newReplicaWithPolicy(t, formatTier("name: base, capacity: 100, "+limit))
			var old []fsm.Request
			for range 5 {
				old = append(old, r.reserve(100))
				r.advanceTime(idleMs)
			}
			r.reserve(100)
			for _, request := range old {
				r.settle(request, 0)
				r.expectSpent(100)
			}
		}
	}
}

func TestRefundAppliesOnlyToChargedLimits(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(100)))
	request := r.reserve(80)
	r.mustChange(
		r.newPolicyChange(
			formatTier("name: base, algorithm: sliding_log, capacity: 50, window: 24h",
				"name: new, capacity: 50, refill: 1/24h"),
		),
	)
	r.settle(request, 20)
	r.expectSpent(20, 0)
}

func TestSettlementInAnyOrderLeavesActualCosts(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		r := newReplicaWithPolicy(t, formatTier("name: base, "+formatLimit(drawLimit(t, 10_000, 1_000_000_000))))
		var open []fsm.Request
		var spent int64
		for range 40 {
			cost := rapid.Int64Range(1, 100).Draw(t, "cost")
			if len(open) > 0 && rapid.Bool().Draw(t, "settle") {
				i := rapid.IntRange(0, len(open)-1).Draw(t, "which")
				r.settle(open[i], cost-1)
				spent += cost - 1 - open[i].CostUnits
				open = slices.Delete(open, i, i+1)
			} else {
				spent, open = spent+cost, append(open, r.reserve(cost))
			}
			r.expectSpent(spent)
		}
	})
}

// If each admitted request had been charged its actual cost immediately, the limit would
// still have admitted all of them.
func TestRefundsNeverAdmitMoreThanActualCostsAllow(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		limit := drawLimit(t, 50, 1000)
		r := newReplicaWithPolicy(t, formatTier("name: base, "+formatLimit(limit)))
		type call struct {
			request   fsm.Request
			realUnits int64
		}
		var open []call
		var reference bucket.State
		for step := range 150 {
			r.nowMs += rapid.SampledFrom([]int64{0, 1, 20, 100, 900}).Draw(t, "gap")
			if len(open) > 0 && rapid.IntRange(0, 2).Draw(t, "settle") == 0 {
				i := rapid.IntRange(0, len(open)-1).Draw(t, "which")
				r.settle(open[i].request, open[i].realUnits)
				open = slices.Delete(open, i, i+1)
				continue
			}
			cost := rapid.Int64Range(1, 30).Draw(t, "cost")
			c := call{
				withKindAndCost(newRequest("acme", "u", fmt.Sprint(step), cost), fsm.Reserve, cost),
				rapid.Int64Range(1, cost).Draw(t, "real"),
			}
			if r.submit(c.request).Allowed {
				if open = append(open, c); !reference.TryCharge(&limit, r.nowMs, c.realUnits).Allowed {
					t.Fatalf("step %d passed, with %d milliunits actually spent", step, reference.SpentMilli)
				}
			}
		}
	})
}

func TestPeekModifiesNoState(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		formatTier("name: base, capacity: 100, refill: 1/s",
			"name: big, models: [x], algorithm: sliding_log, capacity: 5, window: 1h"),
	)
	request := r.nextRequest("u", 30)
	request.Model = "other"
	r.expectStatus(request, fsm.Passed)
	r.advanceTime(10_500)
	before := r.state.Snapshot().Digest()
	expected := []fsm.Balance{
		{
			Limit:          "base",
			Algorithm:      "token_bucket",
			Counts:         "cost",
			Per:            "principal",
			CapacityUnits:  100,
			SpentMilli:     19_500,
			RemainingMilli: 80_500,
			FullInMs:       19_500,
		},
		{
			Limit:          "big",
			Algorithm:      "sliding_log",
			Counts:         "cost",
			Per:            "principal",
			CapacityUnits:  5,
			RemainingMilli: 5000,
		},
	}
	if actual := r.peekBalances(); !slices.Equal(actual, expected) || r.state.Snapshot().Digest() != before {
		t.Errorf("actual %+v, or the state changed", actual)
	}
}
