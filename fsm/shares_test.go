package fsm_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

const tableCapacity = 1000

var sharedTables = []string{"requests", "reservations", "buckets", "log_entries", "rule_counters"}

var algorithmFields = []string{
	"refill: 1/1h", "algorithm: leaky_bucket, refill: 1000/1h", "algorithm: fixed_window, window: 24h",
	"algorithm: sliding_counter, window: 1h", "algorithm: sliding_log, window: 1h",
}

// callerKind returns the tenant and principal of a flood's request number index.
type callerKind func(index int) (tenant, principal string)

var flooders = map[string]callerKind{
	"tenant":    func(index int) (string, string) { return "flood", fmt.Sprint("p", index) },
	"principal": func(int) (string, string) { return "acme", "flood" },
	"anonymous": func(int) (string, string) { return "acme", "" },
}

// buildSharedPolicy limits one table. Each request with a new session and key adds a row to every table.
func buildSharedPolicy(table, algorithm, action string) string {
	limits := fmt.Sprintf("[{name: base, capacity: 1000000, refill: 1000000/s}, "+
		"{name: session, per: session, capacity: 9, %s}]", algorithm)
	text := fmt.Sprintf("tables: {%s: %d}\ntiers: [{name: free, limits: %s}]\nanonymous: {limits: %[3]s}\n",
		table, tableCapacity, limits)
	return text + formatKeyRule(algorithm, action)
}

func formatKeyRule(algorithm, action string) string {
	return fmt.Sprintf("rules: [{name: keys, match: {}, limit: {capacity: 2, %s}, action: %s}]\n", algorithm, action)
}

// newReservation returns a reservation with a new id, session and rule key.
func (r *replica) newReservation(tenant, principal string) fsm.Request {
	r.nextID++
	id := fmt.Sprint(r.nextID)
	request := withKindAndCost(newRequest(tenant, principal, id, 1), fsm.Reserve, 1)
	request.Session = fsm.ComputeDigest(id)
	return withRuleMatches(request, id, "keys")
}

func (r *replica) floodTables(flooder callerKind, requestCount int) {
	for index := range requestCount {
		r.submit(r.newReservation(flooder(index)))
	}
}

// countRows checks every table against its capacity, and returns the row count of table.
func (r *replica) countRows(table string) (rowCount int) {
	r.t.Helper()
	summary := r.state.Summary()
	for _, usage := range summary.ListTableUsage(&r.state.View().Policy.Tables) {
		if usage.RowCount > usage.Capacity {
			r.t.Fatalf("a table exceeds its capacity: %+v", usage)
		}
		if usage.Name == table {
			rowCount = usage.RowCount
		}
	}
	return rowCount
}

func (r *replica) expectVictimsPass(requestCount int) {
	r.t.Helper()
	for range requestCount {
		r.expectStatus(r.newReservation("acme", "victim"), fsm.Passed)
		r.expectStatus(r.newReservation("other", ""), fsm.Passed)
	}
}

func TestFloodFillsMostOfTableAndRejectsOnlyItsSender(t *testing.T) {
	for _, table := range sharedTables {
		for name, flooder := range flooders {
			t.Run(table+"/"+name, func(t *testing.T) {
				r := newReplicaWithPolicy(t, buildSharedPolicy(table, "algorithm: sliding_log, window: 1h", "throttle"))
				r.floodTables(flooder, 1200)
				minRowCount := 870
				if table == "reservations" {
					minRowCount = 865 // Every reservation is attributed, so the headroom is at its maximum.
				}
				if rowCount := r.countRows(table); rowCount < minRowCount {
					t.Errorf("the flood returned %d of %d rows, expected at least %d", rowCount, tableCapacity,
						minRowCount)
				}
				r.advanceTime(11_000) // The sweep attributes the first half of the flood.
				r.restart()
				result := r.submit(r.newReservation(flooder(1200)))
				usesOverflow := table == "rule_counters" && name == "anonymous"
				if usesOverflow != (result.Status == fsm.Passed) || !usesOverflow && result.Reason != table {
					t.Errorf("the flood's next request returned %+v", result)
				}
				r.expectVictimsPass(8)
			})
		}
	}
}

func TestSharesAreEnforcedAcrossRestoresAndBatches(t *testing.T) {
	proptest.CheckCount(t, 15, func(t *rapid.T) {
		table := rapid.SampledFrom(sharedTables).Draw(t, "table")
		text := "idempotency_window: 5s\nreservation_window: 10s\n" + buildSharedPolicy(table,
			rapid.SampledFrom(algorithmFields).Draw(t, "algorithm"),
			rapid.SampledFrom([]string{"throttle", "block, hold: 2h"}).Draw(t, "action"))
		flooder := flooders[rapid.SampledFrom([]string{"tenant", "principal", "anonymous"}).Draw(t, "flooder")]
		batched, restarted := newReplicaWithPolicy(t, text), newReplicaWithPolicy(t, text)
		var sent []fsm.Request
		for range 3 {
			var requests []fsm.Request
			for range rapid.SampledFrom([]int{1100, 300, 20}).Draw(t, "floodSize") {
				requests = append(requests, batched.newReservation(flooder(batched.nextID)))
			}
			sent = append(sent, requests...)
			// The flood also settles, repeats ids, and uses up earlier keys.
			costUnits := rapid.Int64Range(0, 3).Draw(t, "settledCost")
			for i, step := 0, rapid.IntRange(1, 9).Draw(t, "step"); i < len(sent); i += 3 * step {
				sameKey := withKindAndCost(sent[i], fsm.Consume, 2)
				sameKey.ID = fsm.ComputeDigest(fmt.Sprint(i, "/", len(sent)))
				requests = append(requests, sameKey, sent[i], withKindAndCost(sent[i], fsm.Settle, costUnits))
			}
			requests = append(requests, batched.newReservation("acme", "victim"), batched.newReservation("other", ""))

			expected := batched.apply(proposeRequests(requests...))
			var actual []fsm.Result
			for chunk := range slices.Chunk(requests, rapid.IntRange(400, 900).Draw(t, "chunkSize")) {
				actual = append(actual, restarted.apply(proposeRequests(chunk...))...)
				restarted.restart()
			}
			for i := range expected {
				if actual[i].Status != expected[i].Status || actual[i].Receipt != expected[i].Receipt {
					t.Fatalf("request %d returned %+v, expected %+v", i, actual[i], expected[i])
				}
			}
			for _, result := range expected[len(expected)-2:] {
				if result.Status != fsm.Passed {
					t.Fatalf("a victim returned %+v", result)
				}
			}
			batched.countRows(table)
			waitMs := rapid.SampledFrom([]int64{1, 3000, 6000}).Draw(t, "waitMs")
			batched.advanceTime(waitMs)
			restarted.advanceTime(waitMs)
			batched.records, restarted.records = nil, nil
		}
		if batched.state.Snapshot().Digest() != restarted.state.Snapshot().Digest() {
			t.Fatalf("the states differ: %+v and %+v", batched.state.Summary(), restarted.state.Summary())
		}
	})
}

func TestShareIsReleasedWhenRowsExpire(t *testing.T) {
	for _, table := range sharedTables {
		r := newReplicaWithPolicy(t, "idempotency_window: 5s\nreservation_window: 5s\n"+
			buildSharedPolicy(table, "algorithm: sliding_log, window: 5s", "throttle"))
		var rowCounts []int
		for range 3 {
			r.floodTables(flooders["principal"], 1100)
			rowCounts = append(rowCounts, r.countRows(table))
			r.advanceTime(10_000)
		}
		if slices.Min(rowCounts) != slices.Max(rowCounts) {
			t.Errorf("equal floods returned %v rows of %s", rowCounts, table)
		}
	}
}

func TestInitialLevelRowsRemainValidAfterLevelIsRaised(t *testing.T) {
	for _, table := range sharedTables {
		r := newReplicaAtLevel(t, fsm.InitialLevel)
		r.mustChange(r.newPolicyChange("idempotency_window: 20s\nreservation_window: 20s\n" +
			buildSharedPolicy(table, "algorithm: sliding_log, window: 20s", "throttle")))
		early := r.newReservation("acme", "victim")
		r.expectStatus(early, fsm.Passed)
		r.floodTables(flooders["principal"], 800)
		r.mustChange(fsm.Change{Kind: fsm.RaiseLevel, Level: fsm.MaxLevel})
		r.advanceTime(11_000)
		r.floodTables(flooders["principal"], 800)
		r.restart()
		r.expectVictimsPass(8)
		if !r.expectStatus(early, fsm.Passed).Replayed {
			t.Errorf("%s: a request from the initial level was charged again", table)
		}
		r.expectStatus(withKindAndCost(early, fsm.Settle, 0), fsm.Settled)
		if r.advanceTime(25_000); r.countRows(table) != 0 {
			t.Errorf("%s: rows remain: %+v", table, r.state.Summary())
		}
	}
}

func TestReservationIsReplayedUntilOneWindowAfterSettlement(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(10)))
	settled := withKindAndCost(r.nextRequest("u", 1), fsm.Reserve, 1)
	open := withKindAndCost(r.nextRequest("u", 1), fsm.Reserve, 1)
	r.expectStatus(settled, fsm.Passed)
	first := r.expectStatus(open, fsm.Passed)
	r.expectStatus(withKindAndCost(settled, fsm.Settle, 0), fsm.Settled)
	r.advanceTime(62_000)
	r.restart()
	if summary := r.state.Summary(); summary.Requests != 0 || summary.Reservations != 1 {
		t.Fatalf("after the idempotency window: %+v, expected only the open reservation", summary)
	}
	r.expectStatus(withKindAndCost(open, fsm.Settle, 1), fsm.Settled)
	r.advanceTime(60_000)
	if retry := r.expectStatus(open, fsm.Passed); !retry.Replayed || retry.DecidedAtMs != first.DecidedAtMs ||
		retry.RemainingMilli != first.RemainingMilli || retry.FullInSeconds != first.FullInSeconds ||
		*retry.Label != *first.Label {
		t.Errorf("the replay returned %+v, expected %+v", retry, first)
	}
	open.Fingerprint++
	r.expectStatus(open, fsm.IDReused)
	if r.advanceTime(1000); r.state.Summary().Reservations != 0 {
		t.Errorf("rows remain: %+v", r.state.Summary())
	}
}

func TestSettlementsCannotExceedBucketCapacity(t *testing.T) {
	r := newReplicaWithPolicy(t, buildSharedPolicy("buckets", "refill: 1/s", "throttle"))
	var sent []fsm.Request
	for range 3 {
		for range 900 {
			sent = append(sent, r.newReservation("acme", "flood"))
			r.submit(sent[len(sent)-1])
		}
		r.advanceTime(3000)
		r.restart()
	}
	for _, request := range sent {
		r.submit(withKindAndCost(request, fsm.Settle, 9))
	}
	r.countRows("buckets")
	r.expectVictimsPass(8)
}

func TestReservationsBelowHalfCapacityCountTowardTheirOwner(t *testing.T) {
	r := newReplicaWithPolicy(t, buildSharedPolicy("reservations", "refill: 1/1h", "throttle"))
	r.floodTables(func(int) (string, string) { return "first", "u" }, tableCapacity/2)
	r.restart()
	r.floodTables(func(int) (string, string) { return "second", "u" }, tableCapacity/2)
	r.expectStatus(r.newReservation("second", "u"), fsm.TableFull)
	r.expectStatus(r.newReservation("first", "u"), fsm.TableFull)
	r.expectVictimsPass(8)
}

func TestSecondFloodDoesNotRejectTheFirstFloodersNeighbor(t *testing.T) {
	r := newReplicaWithPolicy(t, `tables: {requests: 4000}
tiers: [{name: free, limits: [{name: base, capacity: 1000000, refill: 1/24h}]}]`)
	sendRequest := func(tenant, principal string, id int) fsm.Status {
		return r.submit(newRequest(tenant, principal, fmt.Sprint(id), 1)).Status
	}
	for id := range 4000 {
		sendRequest("a", "flooder", id)
	}
	for id := range 1000 {
		sendRequest("b", fmt.Sprint(id), id)
	}
	r.restart()
	if sendRequest("a", "flooder", -1) == fsm.Passed || sendRequest("b", "new", -1) == fsm.Passed {
		t.Fatal("a flood has not exhausted its share")
	}
	if actual := sendRequest("a", "neighbor", -1); actual != fsm.Passed {
		t.Errorf("expected Passed for the flooder's neighbor, actual status %d", actual)
	}
}
