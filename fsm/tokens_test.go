package fsm_test

import (
	"bytes"
	"crypto/ed25519"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func TestTokenRotationAcceptsBothSecretsAndKeepsLastAdmin(t *testing.T) {
	r := newReplica(t)
	isAccepted := func(secret string) bool { return r.state.View().Tokens.Find(new(fsm.ComputeDigest(secret))) != nil }
	r.mustChange(newTokenChange("root", "admin", "old"))
	r.mustChange(newTokenChange("root", "admin", "old", "new"))
	if r.restart(); !isAccepted("old") || !isAccepted("new") {
		t.Error("expected both secrets to be valid during the rotation")
	}
	if r.mustChange(newTokenChange("root", "admin", "new")); isAccepted("old") || !isAccepted("new") {
		t.Error("expected only the new secret to be valid after the rotation")
	}
	r.expectRejection(newTokenChange("edge", "gateway", "new"), "same secret")
	r.expectRejection(newTokenChange("root", ""), "no admin")
	r.expectRejection(newTokenChange("root", "viewer", "new"), "no admin")
}

func TestKeyRotationRequiresSignatureOfCurrentKey(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(1)))
	nextKey := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{9}, ed25519.SeedSize))
	newRotationChange := func(to, signer ed25519.PrivateKey, generation uint64) fsm.Change {
		keys := []ed25519.PublicKey{to.Public().(ed25519.PublicKey)}
		return fsm.Change{Kind: fsm.RotatePolicyKeys, Rotation: fsm.KeyRotation{
			Keys: keys, Generation: generation, Signature: policy.SignRotation(keys, generation, signer),
		}}
	}
	r.expectRejection(newRotationChange(nextKey, nextKey, 1), "not signed")
	r.mustChange(newRotationChange(nextKey, signingKey, 1))
	r.expectRejection(r.newPolicyChange(formatTier(formatBaseLimit(9))), policy.ErrUnknownKey.Error())
	r.restart()
	r.expectPasses("u", 2, 1)
	r.mustChange(newRotationChange(signingKey, nextKey, 2))
	r.expectRejection(newRotationChange(nextKey, signingKey, 1), "generation")
}

func TestRetransmittedChangeDoesNotRevertLaterChange(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	up := newEntitlementChange("acme", "u", "pro")
	up.Nonce = 1
	first := r.submitChange(up)
	r.advanceTime(5)
	r.mustChange(newEntitlementChange("acme", "u", "free"))
	r.restart()
	if retry := r.submitChange(up); retry != first {
		t.Errorf("original %+v, retry %+v", first, retry)
	}
	if tier := r.expectStatus(r.nextRequest("u", 1), fsm.Passed).Label.Tier; tier != "free" {
		t.Errorf("tier is %q, expected free", tier)
	}
}
