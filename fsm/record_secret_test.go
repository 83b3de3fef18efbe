package fsm_test

import (
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

func newRecordSecretChange(firstByte byte) fsm.Change {
	return fsm.Change{Kind: fsm.SetRecordSecret, RecordSecret: fsm.RecordSecret{firstByte}}
}

func getLastRuleKey(r *replica) (key match.Key) {
	for _, key = range r.records[len(r.records)-1].Decision.Request.RuleMatches.All() {
		break
	}
	return key
}

func TestRecordSecretBlindsRuleKeysWithoutResettingCounters(t *testing.T) {
	const address = "198.51.100.7"
	recordedKeys := map[match.Key]bool{}
	for secret := byte(1); secret <= 2; secret++ {
		r := newReplicaAtLevel(t, fsm.InitialLevel)
		r.mustChange(
			r.newPolicyChange(slowRefillTiers + "rules: [{name: ip, match: {}, limit: {capacity: 2, refill: 1/1h}}]"),
		)
		r.expectRuleStatus("u", address, fsm.Passed, "ip")
		recordedKeys[getLastRuleKey(r)] = true

		r.mustChange(fsm.Change{Kind: fsm.RaiseLevel, Level: 2})
		r.mustChange(newRecordSecretChange(secret))
		r.expectRuleStatus("u", address, fsm.Passed, "ip")
		blindedKey := getLastRuleKey(r)
		recordedKeys[blindedKey] = true

		r.restart()
		r.mustChange(newRecordSecretChange(99))
		r.expectRuleStatus("u", address, fsm.Denied, "ip")
		if actual := getLastRuleKey(r); actual != blindedKey {
			t.Errorf("after a restart and a second secret, expected key %x, actual %x", blindedKey, actual)
		}
	}
	if len(recordedKeys) != 3 {
		t.Errorf("expected the plain key and one for each secret, actual %d distinct keys", len(recordedKeys))
	}
}

func TestRecordSecretBlindsFingerprints(t *testing.T) {
	r := newReplicaWithPolicy(t, slowRefillTiers)
	r.mustChange(newRecordSecretChange(1))
	first, second := r.nextRequest("u", 1), r.nextRequest("u", 1)
	r.records = nil
	r.apply(proposeRequests(first, second, first))
	var fingerprints []uint64
	for _, record := range r.records {
		fingerprints = append(fingerprints, record.Decision.Request.Fingerprint)
		if record.ComputeReceipt() != record.Receipt {
			t.Errorf("record %d does not hash to its receipt", record.Number)
		}
	}
	if fingerprints[0] == first.Fingerprint || fingerprints[0] == fingerprints[1] ||
		fingerprints[0] != fingerprints[2] {
		t.Errorf("expected only the retry to repeat a fingerprint, and none to be %d; actual %d", first.Fingerprint,
			fingerprints)
	}
}
