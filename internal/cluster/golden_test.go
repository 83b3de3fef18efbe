package cluster

import (
	"crypto/ed25519"
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
)

// The expected values in this file are outputs of the level 1 release, which runs beside this build during a
// rolling upgrade. They are never updated.

func TestGoldenStrings(t *testing.T) {
	options := &Options{
		InitialMembers: []string{"n2", "n1", "n3"},
		PolicyKeys:     []ed25519.PublicKey{make([]byte, ed25519.PublicKeySize)},
		Tokens: fsm.NewTokenSet([]fsm.Token{
			{Name: "edge", Role: "gateway", Secrets: []fsm.Digest{fsm.ComputeDigest("a"), fsm.ComputeDigest("b")}},
			{Name: "admin", Role: "admin", Secrets: []fsm.Digest{fsm.ComputeDigest("c")}},
		}),
	}
	members := raft.Configuration{Servers: []raft.Server{
		{ID: newServerID("n2", "0b"), Suffrage: raft.Voter},
		{ID: newServerID("n1", "0a"), Suffrage: raft.Voter},
		{ID: newServerID("n4", "0c"), Suffrage: raft.Nonvoter},
	}}
	const expectedHash = "be92a6c550f300133b8a42438c59135a5a3697e556a22f516c30abd8b1c10c31"
	for _, test := range []struct{ name, actual, expected string }{
		{"bootstrap configuration hash", hashBootstrapConfig(options), expectedHash},
		{"text of a membership record", describeMembers(members), "members: n1/0a voter, n2/0b voter, n4/0c nonvoter"},
		{"command header", hex.EncodeToString(appendEnvelopeHeader(nil, 258, true)), "0502000000000000"},
		{"Raft stream name", formatRaftStreamName(newServerID("n1", "0a")), "raft/n1/0a"},
		{"control stream name", controlStream, "control"},
		{"control paths", pathReport + " " + pathMembers + " " + pathActivity, "/report /members /activity"},
	} {
		if test.actual != test.expected {
			t.Errorf("%s is %s, expected %s", test.name, test.actual, test.expected)
		}
	}
}

// containsJSON reports whether actual has every key of expected, with an equal value. It may have more keys.
func containsJSON(actual, expected any) bool {
	expectedObject, isObject := expected.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(actual, expected)
	}
	actualObject, _ := actual.(map[string]any)
	for key, value := range expectedObject {
		if !containsJSON(actualObject[key], value) {
			return false
		}
	}
	return true
}

func TestGoldenPeerMessagesKeepTheirKeys(t *testing.T) {
	for expectedText, message := range map[string]any{
		`{"digest":true,"frozen_index":7,"suspect":"n1"}`: &reportRequest{},
		`{"action":"add","name":"n4","token":"admin"}`:    &MemberChange{},
		`{"refusal":"no","retry":"later"}`:                &memberChangeResponse{},
		`{"last_index":9,"members":["n1"],"charter":"c0","suspect_gone":true,
		  "time":{"term":2,"cluster_ms":3,"wall_ms":4},
		  "status":{"name":"n1","id":"0a","url":"u","role":"leader","member":true,"voter":true,"ready":true,
		    "problem":"p","warnings":["w"],"version":"v","level":1,"term":2,"applied_index":3,"snapshot_index":4,
		    "history_digest":"h","state_digest":"s","state_index":5,"cluster_time_ms":6,"policy_version":7,
		    "buckets":8,"requests":9,"entitlements":10}}`: &peerReport{},
	} {
		if err := json.Unmarshal([]byte(expectedText), message, json.RejectUnknownMembers(true)); err != nil {
			t.Fatalf("decoding %T: %v", message, err)
		}
		actualText, err := json.Marshal(message)
		if err != nil {
			t.Fatal(err)
		}
		var actual, expected any
		if json.Unmarshal(actualText, &actual) != nil || json.Unmarshal([]byte(expectedText), &expected) != nil ||
			!containsJSON(actual, expected) {
			t.Errorf("%T encodes as %s, expected at least %s", message, actualText, expectedText)
		}
	}
}
