package fsm_test

import (
	"fmt"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func newAddKeysChange(tenantID string, ids ...string) fsm.Change {
	change := fsm.Change{Kind: fsm.AddKeys}
	for _, id := range ids {
		key := fsm.APIKey{ID: id, SecretSHA256: fsm.ComputeDigest(id), TenantID: tenantID, PrincipalID: "p"}
		change.Keys = append(change.Keys, key)
	}
	return change
}

func (r *replica) expectKeyReport(change fsm.Change, expected fsm.KeyReport) {
	r.t.Helper()
	result := r.submitChange(change)
	if actual, ok := result.KeyReport(); !ok || actual != expected {
		r.t.Fatalf("report %+v of %+v, expected %+v", actual, result, expected)
	}
}

func TestRevocationInvalidatesOnlyProposalsThatUseTheKey(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTierPolicy)
	r.mustChange(newAddKeysChange("acme", "a", "b", "c", "d"))
	oldRevision := r.state.View().Revision
	expectStatus := func(keyID string, needsLatest bool, expected fsm.Status) {
		t.Helper()
		request := r.nextRequest("p", 1)
		request.APIKey = fsm.ComputeDigest(keyID)
		proposal := proposeRequests(r.nextRequest("other", 1), request)
		proposal.Revision, proposal.RequiresLatestView = oldRevision, needsLatest
		if actual := r.apply(proposal)[1].Status; actual != expected {
			t.Errorf("key %q, NeedsLatest %v: status %d, expected %d", keyID, needsLatest, actual, expected)
		}
	}
	r.mustChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "a"})
	r.expectKeyReport(fsm.Change{Kind: fsm.RevokeKeys, KeyIDs: []string{"a", "b", "b", "unknown"}},
		fsm.KeyReport{ChangedCount: 1, AlreadyRevokedCount: 2})
	r.mustChange(fsm.Change{Kind: fsm.PurgeKeys})
	r.restart()
	expectStatus("a", false, fsm.Stale)
	expectStatus("b", false, fsm.Stale)
	expectStatus("c", false, fsm.Passed)
	expectStatus("c", true, fsm.Passed)

	r.mustChange(newAddKeysChange("acme", "e"))
	expectStatus("c", true, fsm.Stale)

	// The next revocation drops the expired entries of a and b.
	r.nowMs += 61_000
	r.mustChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "d"})
	expectStatus("b", false, fsm.Stale)
}

func TestPurgeFreesKeysAndKeepsSecretsRevoked(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTierPolicy)
	r.mustChange(newAddKeysChange("acme", "old", "recent", "valid"))
	r.mustChange(newAddKeysChange("other", "foreign"))
	r.mustChange(fsm.Change{Kind: fsm.RevokeKeys, KeyIDs: []string{"old", "foreign"}})
	r.nowMs += 1000
	r.mustChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "recent"})
	viewBefore := r.state.View()
	r.expectKeyReport(fsm.Change{Kind: fsm.PurgeKeys, Purge: fsm.KeyPurge{TenantID: "acme", MinAgeMs: 1000}},
		fsm.KeyReport{ChangedCount: 1})
	r.restart()

	for secret, expected := range map[string]bool{"old": true, "recent": false, "valid": false} {
		if actual := r.state.HasKeyTombstone(new(fsm.ComputeDigest(secret))); actual != expected {
			t.Errorf("HasKeyTombstone(%q) is %v, expected %v", secret, actual, expected)
		}
	}
	renamed := newAddKeysChange("acme", "old", "recent")
	renamed.Keys[0].ID = "renamed"
	r.expectKeyReport(renamed, fsm.KeyReport{AlreadyRevokedCount: 2})
	var ids []string
	for key := range r.state.View().Keys.AscendFrom("") {
		ids = append(ids, key.ID)
	}
	if actual := fmt.Sprint(ids); actual != "[foreign recent valid]" {
		t.Errorf("the keys are %s", actual)
	}
	if key, _ := viewBefore.Keys.Find(new(fsm.ComputeDigest("old"))); key == nil {
		t.Error("the purge modified an earlier View")
	}
}

func TestPurgeContinuesAtNextID(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTierPolicy)
	var ids []string
	for i := range 5001 {
		ids = append(ids, fmt.Sprintf("%04d", i))
	}
	r.mustChange(newAddKeysChange("acme", ids...))
	r.mustChange(fsm.Change{Kind: fsm.RevokeKeys, KeyIDs: ids})
	r.expectKeyReport(fsm.Change{Kind: fsm.PurgeKeys}, fsm.KeyReport{ChangedCount: 5000, NextID: "5000"})
	r.expectKeyReport(fsm.Change{Kind: fsm.PurgeKeys, Purge: fsm.KeyPurge{FromID: "5000"}},
		fsm.KeyReport{ChangedCount: 1})
	if snapshot := r.state.Snapshot(); restoreSnapshot(t, snapshot).Snapshot().Digest() != snapshot.Digest() {
		t.Error("the restored state has another digest")
	}
}
