package fsm_test

import (
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

const twoTierPolicy = "tiers: [{name: free, limits: [{name: base, capacity: 100, refill: 1/1h}]}," +
	" {name: pro, limits: [{name: base, capacity: 500, refill: 1/1h}]}]\n"

// newReplicaWithAdmins has the tokens alice and bob, whose secrets are their names.
func newReplicaWithAdmins(t *testing.T) *replica {
	r := newReplicaWithPolicy(t, twoTierPolicy)
	r.mustChange(newTokenChange("alice", "admin", "alice"))
	r.mustChange(newTokenChange("bob", "admin", "bob"))
	return r
}

func (r *replica) applyAs(tokenName, idempotencyKey string, change fsm.Change) fsm.Result {
	caller := fsm.Caller{
		TokenName:      tokenName,
		TokenRole:      "admin",
		TokenSecret:    fsm.ComputeDigest(tokenName),
		IdempotencyKey: idempotencyKey,
	}
	change.Token, change.Nonce, change.Fields = tokenName, caller.DeriveNonce(&change), caller.AddToFields("")
	return r.submitChange(change)
}

func TestApplyRejectsChangeOfInvalidToken(t *testing.T) {
	for name, invalidation := range map[string]fsm.Change{
		"revoked": newTokenChange("bob", ""),
		"rotated": newTokenChange("bob", "admin", "other"),
		"demoted": newTokenChange("bob", "viewer", "bob"),
	} {
		r := newReplicaWithAdmins(t)
		r.mustChange(invalidation)
		recordCount := len(r.records)
		for _, change := range []fsm.Change{newEntitlementChange("acme", "", "pro"), {Kind: fsm.ListEntitlements}} {
			result := r.applyAs("bob", "", change)
			if result.Status != fsm.TokenRevoked || len(r.records) != recordCount {
				t.Errorf("%s token, change kind %d: %+v", name, change.Kind, result)
			}
		}
	}
}

func TestIdempotencyKeyReplaysUntilItExpires(t *testing.T) {
	r := newReplicaWithAdmins(t)
	upgrade := newEntitlementChange("acme", "", "pro")
	first := r.applyAs("alice", "k", upgrade)
	if other := r.applyAs("bob", "k", newRemovalChange("acme", "")); other.Status != fsm.Done || other.Replayed {
		t.Fatalf("the same key under another token: %+v", other)
	}
	r.nowMs += fsm.IdempotencyRetentionMs - 1
	r.restart()
	recordCount := len(r.records)
	retry := r.applyAs("alice", "k", upgrade)
	if !retry.Replayed || retry.Receipt != first.Receipt || retry.DecidedAtMs != first.DecidedAtMs ||
		len(r.records) != recordCount {
		t.Errorf("retry %+v, expected a replay of %+v", retry, first)
	}
	if reused := r.applyAs("alice", "k", newEntitlementChange("acme", "", "free")); reused.Status != fsm.IDReused {
		t.Errorf("the same key with other contents: %+v", reused)
	}
	r.nowMs++
	if expired := r.applyAs("alice", "k", upgrade); expired.Status != fsm.Done || expired.Replayed {
		t.Errorf("after the retention: %+v", expired)
	}
}
