package transport

import (
	"testing"

	"github.com/go-json-experiment/json"
)

// Nodes of the level 1 release gossip these keys and store them in peers.json.
func TestGoldenPeerMetadataKeys(t *testing.T) {
	const expected = `{"peer":"127.0.0.1:7411","gossip":"127.0.0.1:7412","api":"http://127.0.0.1:7410"}`
	metadata := nodeMetadata{Peer: "127.0.0.1:7411", Gossip: "127.0.0.1:7412", APIURL: "http://127.0.0.1:7410"}
	actual, err := json.Marshal(metadata)
	if err != nil || string(actual) != expected {
		t.Errorf("the metadata encodes as %s (error %v), expected %s", actual, err, expected)
	}
}
