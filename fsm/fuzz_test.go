package fsm_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// newPopulatedReplica returns a replica with rows in every table.
func newPopulatedReplica(t testingT) *replica {
	r := newReplicaWithPolicy(t, twoTiers+`customers: [{tenant: acme, principal: w, limits: [
  {name: log, algorithm: sliding_log, capacity: 9, window: 1m},
  {name: month, algorithm: fixed_window, capacity: 9, window: month}]}]`)
	for range 3 {
		r.nowMs++
		r.expectStatus(withKindAndCost(r.nextRequest("w", 2), fsm.Reserve, 2), fsm.Passed)
	}
	r.mustChange(newImportChange(fsm.BeginImport, "i"))
	r.mustChange(
		newImportChange(fsm.StageImport, "i", fsm.Entitlement{TenantID: "acme", PrincipalID: "w", Tier: "pro"}),
	)
	r.mustChange(newEntitlementChange("acme", "u", "pro"))
	r.expectStatus(r.nextRequest("u", 1000), fsm.Passed)
	r.mustChange(newEntitlementChange("acme", "u", "free"))
	r.mustChange(fsm.Change{Kind: fsm.AddKeys, Keys: []fsm.APIKey{{ID: "k", TenantID: "acme", PrincipalID: "u"}}})
	r.expectStatus(r.nextRequest("u", 1), fsm.Denied)
	return r
}

func FuzzApply(f *testing.F) {
	r := newPopulatedReplica(f)
	snapshot := r.state.Snapshot()
	f.Add(
		encodeEntry(r.nowMs+5, proposeRequests(r.nextRequest("u", 1), r.nextRequest("", 3)),
			proposeChange(newEntitlementChange("acme", "", "pro"))),
	)
	f.Add(
		encodeEntry(r.nowMs, proposeChange(r.newPolicyChange(twoTiers)),
			proposeChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "k"})),
	)
	f.Add(
		encodeEntry(r.nowMs, proposeChange(fsm.Change{Kind: fsm.AddKeys, Keys: []fsm.APIKey{{ID: "j"}}}),
			proposeChange(fsm.Change{Kind: 99})),
	)
	f.Add(
		encodeEntry(r.nowMs, proposeRequests(withKindAndCost(newRequest("acme", "w", "1", 2), fsm.Settle, 1)),
			proposeChange(newImportChange(fsm.CommitImport, "i"))),
	)
	f.Fuzz(func(t *testing.T, entry []byte) {
		state := restoreSnapshot(t, snapshot)
		_, _ = state.Apply(entry, nil, func(record *fsm.Record) {
			if record.Receipt != record.ComputeReceipt() {
				t.Errorf("record %d has the wrong receipt", record.Number)
			}
		})
		if after := state.Snapshot(); restoreSnapshot(t, after).Snapshot().Digest() != after.Digest() {
			t.Error("the state after the entry does not survive a snapshot round trip")
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add(saveSnapshot(f, fsm.New().Snapshot()))
	f.Add(saveSnapshot(f, newPopulatedReplica(f).state.Snapshot()))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := fsm.Restore(bytes.NewReader(data))
		if err != nil {
			return
		}
		r := &replica{t: t, state: state, nowMs: min(state.Summary().Timestamp.ClusterMs, 1<<52) + 100}
		r.apply(
			proposeRequests(withKindAndCost(r.nextRequest("w", 2), fsm.Settle, 1), r.nextRequest("u", 1),
				r.nextRequest("w", 1)),
		)
		r.restart()
	})
}

func FuzzReadResults(f *testing.F) {
	r := newPopulatedReplica(f)
	f.Add(
		fsm.AppendResults(nil,
			r.apply(proposeRequests(r.nextRequest("u", 1), r.nextRequest("v", 1), r.nextRequest("v", 99)))),
	)
	f.Fuzz(func(t *testing.T, data []byte) {
		first := binenc.NewReader(data)
		results := fsm.ReadResults(&first, 3)
		if first.Err() != nil {
			return
		}
		second := binenc.NewReader(fsm.AppendResults(nil, results))
		if !slices.EqualFunc(results, fsm.ReadResults(&second, 3), areResultsEqual) {
			t.Error("the results changed in a second encoding round trip")
		}
	})
}

func TestRestoreRejectsTruncatedSnapshot(t *testing.T) {
	data := saveSnapshot(t, newPopulatedReplica(t).state.Snapshot())
	step := 1
	if testing.Short() {
		step = 17
	}
	for size := 0; size < len(data); size += step {
		if _, err := fsm.Restore(bytes.NewReader(data[:size])); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", size, len(data))
		}
	}
}

func TestNewerFormatVersionIsRejected(t *testing.T) {
	entry, snapshot := encodeEntry(1), saveSnapshot(t, fsm.New().Snapshot())
	const versionInSnapshot = 5 // After the first frame's length and kind.
	entry[0]++
	snapshot[versionInSnapshot] = fsm.SnapshotVersion + 1
	if _, err := fsm.New().Apply(entry, nil, nil); !errors.Is(err, fsm.ErrNewerFormat) {
		t.Errorf("an entry returned %v", err)
	}
	if _, err := fsm.Restore(bytes.NewReader(snapshot)); !errors.Is(err, fsm.ErrNewerFormat) {
		t.Errorf("a snapshot returned %v", err)
	}
}
