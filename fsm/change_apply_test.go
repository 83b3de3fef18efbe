package fsm_test

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const twoTiers = `tiers:
  - {name: free, limits: [{name: base, capacity: 10, refill: 1/s}]}
  - {name: pro, limits: [{name: base, capacity: 1000, refill: 100/s}]}
`

func TestReapplyingPolicyDoesNotRefillBuckets(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(5)))
	r.expectPasses("u", 5, 5)
	for range 100 {
		r.mustChange(r.newPolicyChange(formatTier(formatBaseLimit(5))))
		r.expectPasses("u", 1, 0)
	}
}

func TestRestartPreservesSpentAmounts(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(100)))
	r.expectStatus(r.nextRequest("u", 60), fsm.Passed)
	r.restart()
	r.expectStatus(r.nextRequest("u", 40), fsm.Passed)
	r.restart()
	r.expectStatus(r.nextRequest("u", 1), fsm.Denied)
}

func TestDowngradeThenUpgradeGrantsNoCapacity(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	r.mustChange(newEntitlementChange("acme", "u", "pro"))
	r.expectStatus(r.nextRequest("u", 1000), fsm.Passed)
	r.mustChange(newEntitlementChange("acme", "u", "free"))
	if actual := r.expectStatus(r.nextRequest("u", 10), fsm.Denied); actual.RetryAfterMs != 9900+10_000 {
		t.Errorf("RetryAfterMs is %d, expected 990 units at 100/s plus 10 units at 1/s", actual.RetryAfterMs)
	}
	r.mustChange(newEntitlementChange("acme", "u", "pro"))
	r.expectStatus(r.nextRequest("u", 1), fsm.Denied)
}

func TestReaddedLimitRetainsSpentAmount(t *testing.T) {
	const extra = "name: extra, capacity: 2, refill: 1/1h"
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(100), extra))
	r.expectPasses("u", 3, 2)
	r.mustChange(r.newPolicyChange(formatTier(formatBaseLimit(100))))
	r.advanceTime(60_000)
	r.restart()
	r.expectPasses("u", 3, 3)
	r.mustChange(r.newPolicyChange(formatTier(formatBaseLimit(100), extra)))
	r.expectPasses("u", 1, 0)
}

func TestInvalidPolicyIsRejectedWithoutChangingState(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	older := r.newPolicyChange(formatTier(formatBaseLimit(1)))
	current := r.newPolicyChange(twoTiers)
	r.mustChange(current)
	r.mustChange(newEntitlementChange("acme", "", "pro"))
	text := []byte("version: 9\n" + twoTiers)
	foreign, err := policy.Sign(text, ed25519.NewKeyFromSeed(bytes.Repeat([]byte{8}, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	r.expectRejection(fsm.Change{Kind: fsm.SetPolicy, Envelope: text}, policy.ErrUnsigned.Error())
	r.expectRejection(fsm.Change{Kind: fsm.SetPolicy, Envelope: foreign}, policy.ErrUnknownKey.Error())
	r.expectRejection(older, "version")
	r.expectRejection(r.newPolicyChange(formatTier(formatBaseLimit(1))), `drops tier "pro"`)
	r.expectRejection(newEntitlementChange("acme", "", "gold"), `no tier "gold"`)

	records := len(r.records)
	if r.mustChange(current); len(r.records) != records {
		t.Error("reapplying the active policy emitted a record")
	}
	r.mustChange(newEntitlementChange("acme", "", "free"))
	r.mustChange(r.newPolicyChange(formatTier(formatBaseLimit(1))))
}

func TestAddKeysIsAtomicAndRevocationIsPermanent(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	key := func(id, secret, principal string) fsm.APIKey {
		return fsm.APIKey{ID: id, SecretSHA256: fsm.ComputeDigest(secret), TenantID: "acme", PrincipalID: principal}
	}
	newAddChange := func(keys ...fsm.APIKey) fsm.Change { return fsm.Change{Kind: fsm.AddKeys, Keys: keys} }
	isAccepted := func(secret string) bool {
		_, ok := r.state.View().Keys.Find(new(fsm.ComputeDigest(secret)))
		return ok
	}
	r.mustChange(newAddChange(key("a", "secret-a", "u"), key("b", "secret-b", "u"), key("a", "secret-a", "u")))
	r.expectRejection(newAddChange(key("c", "secret-c", "u"), key("a", "other", "u")), "already used")
	r.expectRejection(newAddChange(key("c", "secret-a", "u")), "same secret")
	r.expectRejection(newAddChange(key("a", "secret-a", "v")), "already belongs")
	r.expectRejection(fsm.Change{Kind: fsm.RevokeKey, KeyID: "z"}, "no key")
	r.mustChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "a"})
	r.mustChange(newAddChange(key("a", "secret-a", "u")))
	r.restart()
	actual := fmt.Sprint(isAccepted("secret-a"), isAccepted("secret-b"), isAccepted("secret-c"))
	if actual != "false true false" {
		t.Errorf("validity of keys a, b and c is %s, expected false true false", actual)
	}
}

// An API key's bucket key is not derived from its principal, so the bucket must store the scope.
func TestAPIKeyBucketFollowsPrincipalTierAcrossRestart(t *testing.T) {
	r := newReplicaWithPolicy(t, `tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000, refill: 100/s}
      - {name: key, per: api_key, capacity: 100, refill: 1/s}
  - name: pro
    limits:
      - {name: base, capacity: 1000, refill: 100/s}
      - {name: key, per: api_key, capacity: 100, refill: 10/s}
`)
	withKey := func() fsm.Request {
		request := r.nextRequest("u", 100)
		request.APIKey = fsm.ComputeDigest("k")
		return request
	}
	r.expectStatus(withKey(), fsm.Passed)
	r.mustChange(newEntitlementChange("acme", "u", "pro"))
	r.restart()
	r.nowMs += 4000
	if actual := r.expectStatus(withKey(), fsm.Denied); actual.RemainingMilli != 40_000 {
		t.Errorf("RemainingMilli is %d, expected 4 s of refill at 10/s", actual.RemainingMilli)
	}
}
