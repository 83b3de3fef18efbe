package fsm_test

import (
	"fmt"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

const observedLimit = "name: watch, observe: true, capacity: 1, refill: 1/24h"

func TestObservedLimitDoesNotMaskEnforcedLimit(t *testing.T) {
	for _, text := range []string{
		formatTier(observedLimit, formatBaseLimit(3)), formatTier(formatBaseLimit(3), observedLimit),
	} {
		r := newReplicaWithPolicy(t, text)
		var actual string
		for range 5 {
			request := r.nextRequest("u", 1)
			first := r.submit(request)
			r.restart()
			if retry := r.submit(request); *retry.Label != *first.Label {
				t.Errorf("original %+v, retry %+v", first.Label, retry.Label)
			}
			actual += fmt.Sprintf("%v %s [%s]; ", first.Allowed, first.Label.Limit, first.Label.WouldDeny)
		}
		const expected = "true base []; true base [watch]; true base [watch]; false base [watch]; false base [watch]; "
		if actual != expected {
			t.Errorf("actual %s", actual)
		}
	}
}

func TestObservedLimitNeverRejectsOrDelays(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		"tables: {buckets: 20}\n"+formatTier(formatBaseLimit(9), observedLimit,
			"name: slow, observe: true, algorithm: leaky_bucket, capacity: 4, refill: 1/1h"),
	)
	for _, expected := range []string{"watch", "watch", "watch,slow"} {
		if actual := r.expectStatus(r.nextRequest("u", 2), fsm.Passed); actual.Label.WouldDeny != expected ||
			actual.DelayMs != 0 {
			t.Errorf("actual %+v of %+v", actual, actual.Label)
		}
	}
	// Five callers use three buckets each; the last three callers get only a base bucket.
	for i := range 8 {
		r.expectStatus(r.nextRequest(fmt.Sprint(i), 1), fsm.Passed)
	}
	r.expectStatus(r.nextRequest("last", 1), fsm.TableFull)
}

func TestLogAndReservationTablesEnforceCapacity(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		"tables: {log_entries: 3, reservations: 1}\n"+formatTier(
			"name: base, algorithm: sliding_log, capacity: 9, window: 5s",
		),
	)
	r.reserve(1)
	r.expectStatus(withKindAndCost(r.nextRequest("u", 1), fsm.Reserve, 1), fsm.TableFull)
	for _, expected := range []fsm.Status{fsm.Passed, fsm.Passed, fsm.TableFull} {
		r.advanceTime(1000)
		r.expectStatus(r.nextRequest("u", 1), expected)
	}
	r.advanceTime(2500)
	r.expectStatus(r.nextRequest("v", 1), fsm.Passed)
	if r.advanceTime(6000); r.state.Summary().LogEntries != 0 {
		t.Errorf("rows remain after expiry: %+v", r.state.Summary())
	}
}
