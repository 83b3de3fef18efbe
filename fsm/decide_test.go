package fsm_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestDeniedRequestChargesNoLimit(t *testing.T) {
	r := newReplicaWithPolicy(t,
		formatTier(formatBaseLimit(3), "name: tenant, per: tenant, capacity: 10, refill: 1/24h"))
	r.expectPasses("u1", 6, 3)
	r.expectPasses("u2", 3, 3)
	r.expectPasses("u3", 3, 3)
	r.expectPasses("u4", 3, 1)
}

func TestVerdictReportsMostRestrictiveLimit(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		formatTier("name: base, capacity: 100, refill: 1/s",
			"name: requests, counts: requests, capacity: 3, refill: 1/1m"),
	)
	if actual := r.expectStatus(r.nextRequest("u", 1), fsm.Passed); actual.Label.Limit != "requests" ||
		actual.RemainingMilli != 2000 {
		t.Errorf("with 99 units and 2 requests left, actual %+v of %+v", actual, actual.Label)
	}
	if actual := r.expectStatus(r.nextRequest("u", 60), fsm.Passed); actual.Label.Limit != "base" ||
		actual.RemainingMilli != 39_000 {
		t.Errorf("with fewer than 60 units remaining, actual %+v of %+v", actual, actual.Label)
	}
	r.expectStatus(r.nextRequest("u", 1), fsm.Passed)
	if actual := r.expectStatus(r.nextRequest("u", 40), fsm.Denied); actual.Label.Limit != "requests" ||
		actual.RetryAfterMs != 60_000 {
		t.Errorf("with waits of 2 s and 60 s, actual %+v of %+v", actual, actual.Label)
	}
	if actual := r.expectStatus(r.nextRequest("u", 101), fsm.CostExceedsCapacity); actual.Label.Limit != "base" {
		t.Errorf("actual %+v", actual.Label)
	}
}

func TestRetryReplaysVerdictWithinIdempotencyWindow(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(100)))
	request := r.nextRequest("u", 10)
	first := r.expectStatus(request, fsm.Passed)
	r.advanceTime(30_000)
	r.mustChange(r.newPolicyChange("idempotency_window: 1s\n" + formatTier(formatBaseLimit(5))))
	r.restart()
	r.advanceTime(30_000)
	retry := r.expectStatus(request, fsm.Passed)
	if !retry.Replayed || retry.DecidedAtMs != first.DecidedAtMs || retry.RemainingMilli != 90_000 ||
		*retry.Label != *first.Label {
		t.Errorf("original %+v, retry %+v", first, retry)
	}
	if record := r.records[retry.Number].Decision; !record.Replayed || record.ReplayOf != first.Number {
		t.Errorf("the replay's record is %+v", record)
	}
	other := request
	other.Fingerprint++
	r.expectStatus(other, fsm.IDReused)
	r.advanceTime(1)
	r.expectStatus(request, fsm.CostExceedsCapacity)
}

func TestRequestIDIsScopedToPrincipal(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(1)))
	for _, caller := range [][2]string{
		{"a", "b"}, {"b", "a"}, {"a", "a"}, {"b", "b"}, {"a", ""}, {"a", "anonymous"}, {"base", "base"},
	} {
		if r.expectStatus(newRequest(caller[0], caller[1], "a", 1), fsm.Passed).Replayed {
			t.Errorf("%q received another caller's verdict", caller)
		}
	}
}

func TestAnonymousCallersShareDefaultTierAndTenantLimits(t *testing.T) {
	const tiers = `tiers:
  - name: free
    limits:
      - {name: base, capacity: 2, refill: 1/24h}
      - {name: tenant, per: tenant, capacity: 3, refill: 1/24h}
  - name: pro
    limits:
      - {name: base, capacity: 50, refill: 1/24h}
      - {name: tenant, per: tenant, capacity: 9, refill: 1/24h}
`
	r := newReplicaWithPolicy(t, tiers)
	r.mustChange(newEntitlementChange("acme", "", "pro"))
	r.expectPasses("", 4, 2)
	r.mustChange(r.newPolicyChange(tiers + "anonymous: {limits: [{name: base, capacity: 5, refill: 1/24h}]}"))
	r.expectPasses("", 4, 3)
	r.mustChange(newEntitlementChange("acme", "u", "free"))
	r.expectPasses("u", 4, 2)
	r.expectPasses("anonymous", 4, 2)
}

func TestNewKeyOrSessionSharesBaseLimit(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		formatTier(formatBaseLimit(5), "name: key, per: api_key, capacity: 2, refill: 1/24h",
			"name: session, per: session, capacity: 4, refill: 1/24h"),
	)
	submitAndCheck := func(key, session string, expected fsm.Status, limit string) {
		t.Helper()
		request := r.nextRequest("u", 1)
		request.APIKey = fsm.ComputeDigest(key)
		if session != "" {
			request.Session = fsm.ComputeDigest(session)
		}
		if actual := r.expectStatus(request, expected); expected == fsm.Denied && actual.Label.Limit != limit {
			t.Errorf("denied by %q, expected %q", actual.Label.Limit, limit)
		}
	}
	submitAndCheck("k1", "", fsm.Passed, "")
	submitAndCheck("k1", "", fsm.Passed, "")
	submitAndCheck("k1", "", fsm.Denied, "key")
	submitAndCheck("k2", "", fsm.Passed, "")
	submitAndCheck("k2", "", fsm.Passed, "")
	submitAndCheck("k3", "", fsm.Denied, "session")
	submitAndCheck("k3", "s1", fsm.Passed, "")
	submitAndCheck("k4", "s2", fsm.Denied, "base")
}

func TestLimitAppliesOnlyToItsRoutesAndModels(t *testing.T) {
	r := newReplicaWithPolicy(
		t,
		formatTier(formatBaseLimit(100), "name: big, routes: [chat], models: [large], capacity: 1, refill: 1/24h")+
			"routes: [{name: chat, match: {path: /chat}, tenant: acme, cost: 1}]",
	)
	for _, step := range []struct {
		route, model string
		expected     fsm.Status
	}{
		{"chat", "large", fsm.Passed}, {"chat", "large", fsm.Denied},
		{"chat", "small", fsm.Passed}, {"", "large", fsm.Passed},
	} {
		request := r.nextRequest("u", 1)
		request.Route, request.Model = step.route, step.model
		r.expectStatus(request, step.expected)
	}
}

func TestStaleAndExpiredProposalsAreNotCharged(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(3)))
	submitAndCheck := func(expected fsm.Status, revision uint64, needsLatest bool, deadlineMs int64) {
		t.Helper()
		request := r.nextRequest("u", 1)
		request.APIKey = fsm.ComputeDigest("k")
		p := proposeRequests(request)
		p.Revision, p.RequiresLatestView, p.DeadlineMs = revision, needsLatest, deadlineMs
		if actual := r.apply(p)[0].Status; actual != expected {
			t.Errorf("actual status %d, expected %d", actual, expected)
		}
	}
	revision := r.state.View().Revision
	submitAndCheck(fsm.Stale, revision-1, false, r.nowMs)
	submitAndCheck(fsm.Expired, revision, false, r.nowMs-1)
	r.mustChange(fsm.Change{Kind: fsm.AddKeys, Keys: []fsm.APIKey{{ID: "k", TenantID: "acme", PrincipalID: "u"}}})
	submitAndCheck(fsm.Stale, revision, true, r.nowMs)
	submitAndCheck(fsm.Passed, revision, false, r.nowMs)
	r.mustChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "k"})
	submitAndCheck(fsm.Stale, revision+1, false, r.nowMs)
	r.expectPasses("u", 3, 2)
}

func TestRequestWithoutPolicyReturnsNoPolicy(t *testing.T) {
	r := newReplica(t)
	r.expectStatus(r.nextRequest("u", 1), fsm.NoPolicy)
}

func TestClusterTimeIsMonotonic(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier("name: base, capacity: 10, refill: 10/s"))
	r.expectPasses("u", 10, 10)
	for range 10 {
		r.nowMs -= 1000
		r.expectPasses("u", 1, 0)
		r.nowMs += 1000
		r.expectPasses("u", 1, 0)
	}
}

func TestFullBucketTableEvictsNoBucket(t *testing.T) {
	r := newReplicaWithPolicy(t, "tables: {buckets: 100}\n"+formatTier(formatBaseLimit(1)))
	r.expectPasses("a", 2, 1)
	for i := range 1000 {
		expected := fsm.Passed
		if i >= 99 {
			expected = fsm.TableFull
		}
		r.expectStatus(newRequest(fmt.Sprint("tenant", i), "u", "id", 1), expected)
	}
	r.advanceTime(120_000)
	r.expectStatus(r.nextRequest("a", 1), fsm.Denied)
}

func TestFullRequestTableEvictsOnlyOldestDenials(t *testing.T) {
	r := newReplicaWithPolicy(t, "tables: {requests: 3}\n"+formatTier(formatBaseLimit(1)))
	pass, oldFail, newFail := r.nextRequest("a", 1), r.nextRequest("a", 1), r.nextRequest("a", 1)
	r.expectStatus(pass, fsm.Passed)
	r.expectStatus(oldFail, fsm.Denied)
	r.expectStatus(newFail, fsm.Denied)
	r.expectStatus(r.nextRequest("b", 1), fsm.Passed)
	if !r.expectStatus(newFail, fsm.Denied).Replayed || r.expectStatus(oldFail, fsm.Denied).Replayed {
		t.Error("the evicted denial was not the oldest")
	}
	r.expectStatus(r.nextRequest("c", 1), fsm.Passed)
	r.expectStatus(r.nextRequest("d", 1), fsm.TableFull)
	r.expectStatus(r.nextRequest("a", 1), fsm.Denied)
	if !r.expectStatus(pass, fsm.Passed).Replayed {
		t.Error("an allowed decision was evicted within its idempotency window")
	}
	r.advanceTime(60_001)
	r.expectStatus(r.nextRequest("d", 1), fsm.Passed)
}

func TestLongWindowRowsDoNotBlockExpiryOfShortWindowRows(t *testing.T) {
	r := newReplica(t)
	var requests []fsm.Request
	for _, window := range []string{"24h", "1h", "1s"} {
		r.mustChange(
			r.newPolicyChange(
				"tables: {requests: 5}\nidempotency_window: " + window + "\n" + formatTier(formatBaseLimit(100)),
			),
		)
		requests = append(requests, r.nextRequest("u", 1))
		r.expectStatus(requests[len(requests)-1], fsm.Passed)
	}
	for range 5 {
		r.advanceTime(2000)
		r.restart()
		r.expectPasses("u", 4, 3)
	}
	if !r.expectStatus(requests[0], fsm.Passed).Replayed || !r.expectStatus(requests[1], fsm.Passed).Replayed {
		t.Error("an allowed decision was evicted within its idempotency window")
	}
}

// sendFlood sends count requests in batches and discards their records.
func (r *replica) sendFlood(count int, principal func(int) string) {
	for sent := 0; sent < count; r.nowMs++ {
		p := newProposal()
		for ; p.Len() < 1000 && sent < count; sent++ {
			request := r.nextRequest(principal(r.nextID), 1)
			p.AddRequest(&request)
		}
		results, err := r.state.Apply(encodeEntry(r.nowMs, p), nil, func(*fsm.Record) {})
		if err != nil || results[len(results)-1].Status != fsm.Passed {
			r.t.Fatalf("the flood returned %v, %+v", err, results[len(results)-1])
		}
	}
}

func TestRowsOfSingleUsePrincipalsAreReclaimed(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier("name: base, capacity: 10, refill: 1/5s"))
	principals := 100_000
	if testing.Short() {
		principals = 3000
	}
	for round := range 5 {
		r.sendFlood(principals, func(id int) string { return fmt.Sprint(id) })
		if actual := r.state.Summary(); actual.Buckets != principals || actual.Requests != principals {
			t.Fatalf("round %d, after the flood: %+v", round, actual)
		}
		r.advanceTime(62_000)
		if actual := r.state.Summary(); actual.Buckets != 0 || actual.Requests != 0 {
			t.Fatalf("round %d, after expiry: %+v", round, actual)
		}
	}
}

func measureHeapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestCachedDecisionUsesAtMost96Bytes(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the row size requires a large table")
	}
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(1e9)))
	before, worst := measureHeapBytes(), 0.0
	// The sizes span a doubling, so they include the index's lowest load factor.
	r.sendFlood(100_000, func(int) string { return "u" })
	for range 10 {
		r.sendFlood(12_000, func(int) string { return "u" })
		worst = max(worst, (measureHeapBytes()-before)/float64(r.state.Summary().Requests))
	}
	if t.Logf("at most %.1f bytes of heap per cached decision", worst); worst > 96 {
		t.Fail()
	}
}

func TestUnknownModelIsChargedToPerModelLimitsFromLevel2(t *testing.T) {
	for level, expectedPassCount := range map[uint64]int{1: 6, 2: 3} {
		r := newReplicaAtLevel(t, level)
		r.mustChange(
			r.newPolicyChange(
				formatTier(formatBaseLimit(100), "name: large, models: [large], capacity: 3, refill: 1/24h"),
			),
		)
		r.expectPasses("u", 6, expectedPassCount)
	}
}

func TestNoDelayFieldRejectsOnlyRequestsThatWouldWait(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier("name: base, algorithm: leaky_bucket, capacity: 2, refill: 1/s"))
	withNoDelay := func(request fsm.Request) fsm.Request {
		request.Fields = request.Fields.WithInt(fsm.FieldNoDelay, 1)
		return request
	}
	expectDelayRequired := func(request fsm.Request, expectedMs int64) {
		t.Helper()
		digest := r.state.Snapshot().Digest()
		if actual := r.expectStatus(withNoDelay(request), fsm.DelayRequired).RetryAfterMs; actual != expectedMs {
			t.Errorf("RetryAfterMs is %d, expected %d", actual, expectedMs)
		}
		if r.state.Snapshot().Digest() != digest {
			t.Error("the rejected request was charged or recorded")
		}
	}
	first := r.expectStatus(withNoDelay(r.nextRequest("u", 1)), fsm.Passed)
	if fields := r.records[first.Number].Decision.Request.Fields; fields != "" {
		t.Errorf("the record has fields %q, expected none", fields)
	}
	delayed := r.nextRequest("u", 1)
	expectDelayRequired(delayed, 1000)
	r.expectStatus(delayed, fsm.Passed)
	r.expectStatus(withNoDelay(r.nextRequest("u", 1)), fsm.Denied)

	r.advanceTime(999)
	expectDelayRequired(delayed, 1)
	r.advanceTime(1)
	if !r.expectStatus(withNoDelay(delayed), fsm.Passed).Replayed {
		t.Error("a retry after the delay was not replayed")
	}
}
