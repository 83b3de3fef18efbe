package cluster

import (
	"fmt"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestChangeAsValidatesTokenAndDeduplicatesAtEveryLevel(t *testing.T) {
	for _, level := range []uint64{fsm.InitialLevel, fsm.MaxLevel} {
		t.Run(fmt.Sprint("level ", level), func(t *testing.T) {
			c := startCluster(t, func(options *Options) {
				options.Level, options.Tokens = level, fsm.NewTokenSet([]fsm.Token{
					{Name: "alice", Role: "admin", Secrets: []fsm.Digest{fsm.ComputeDigest("alice")}},
					{Name: "bob", Role: "admin", Secrets: []fsm.Digest{fsm.ComputeDigest("bob")}},
				})
			})
			changeAs := func(node *Node, name, key string, change fsm.Change, expected fsm.Status) fsm.Result {
				t.Helper()
				caller := fsm.Caller{
					TokenName: name, TokenRole: "admin", TokenSecret: fsm.ComputeDigest(name), IdempotencyKey: key,
				}
				result, err := node.SubmitChangeAs(caller, change)
				if err != nil || result.Status != expected {
					t.Fatalf("result %+v, error %v; expected status %d", result, err, expected)
				}
				return result
			}
			record := fsm.Change{Kind: fsm.RecordMembership, Description: "test"}
			first := changeAs(c.awaitLeader(""), "bob", "k", record, fsm.Done)
			if retry := changeAs(c.findFollower(), "bob", "k", record, fsm.Done); retry.Receipt != first.Receipt {
				t.Errorf("the retry produced record %d after record %d", retry.Number, first.Number)
			}
			revocation := fsm.Change{Kind: fsm.SetTokens, Tokens: []fsm.Token{{Name: "bob"}}}
			changeAs(c.awaitLeader(""), "alice", "", revocation, fsm.Done)
			changeAs(c.findFollower(), "bob", "", record, fsm.TokenRevoked)
		})
	}
}
