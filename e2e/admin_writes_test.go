package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func TestAdminWrites(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""), longTimeoutFlags...)
	// The subtests share the cluster and run sequentially, because one of them transfers leadership.
	t.Run("retry undoes no later change", func(t *testing.T) { testRetryUndoesNoLaterChange(t, c) })
	t.Run("retry repeats the first response", func(t *testing.T) { testRetryRepeatsFirstResponse(t, c) })
	t.Run("token revoked during the call", func(t *testing.T) { testTokenRevokedDuringCall(t, c) })
	t.Run("batch revocation and purge", func(t *testing.T) { testBatchRevocationAndPurge(t, c) })
	t.Run("retry transfers leadership once", func(t *testing.T) { testRetryTransfersLeadershipOnce(t, c) })
}

func (c *cluster) writeWithKey(t *testing.T, nodeName, idempotencyKey, route, body string) apiResponse {
	t.Helper()
	return c.callAPI(t, c.Node(nodeName), c.adminToken, route, body, "Idempotency-Key", idempotencyKey)
}

func formatNewKeys(tenantID string, ids ...string) string {
	var keys []string
	for _, id := range ids {
		keys = append(keys, fmt.Sprintf(`{"id":%q,"tenant_id":%q,"principal_id":"u","secret_sha256":%q}`,
			id, tenantID, client.SecretSHA256("secret-"+id)))
	}
	return `{"keys":[` + strings.Join(keys, ",") + `]}`
}

func testRetryUndoesNoLaterChange(t *testing.T, c *cluster) {
	const route = "PUT /v1/entitlements"
	const upgrade, downgrade = `{"tenant_id":"retry","tier":"pro"}`, `{"tenant_id":"retry","tier":"free"}`
	c.writeWithKey(t, "n1", "upgrade", route, upgrade).expectStatus(t, 200)
	c.callAsAdmin(t, c.Node("n2"), route, downgrade).expectStatus(t, 200)
	c.writeWithKey(t, "n3", "upgrade", route, upgrade).expectStatus(t, 200)
	if actual := c.consumeUnits(t, c.Node("n1"), "retry", 1).Tier; actual != "free" {
		t.Errorf("the tier is %q after the retry, expected free", actual)
	}
	c.writeWithKey(t, "n2", "upgrade", route, downgrade).expectProblem(t, 422, api.ProblemIDReused)
	c.writeWithKey(t, "n2", "upgrade", "PUT /v1/leader", "{}").expectProblem(t, 422, api.ProblemIDReused)
	c.writeWithKey(t, "n2", strings.Repeat("x", 257), route, upgrade).expectProblem(t, 400, "Idempotency-Key")
}

func testRetryRepeatsFirstResponse(t *testing.T, c *cluster) {
	for i, write := range [][2]string{
		{"PUT /v1/restrictions", formatRestrictionBody(scraperWaveRule)},
		{"DELETE /v1/restrictions/scraper-wave"},
		{"PUT /v1/keys", formatNewKeys("repeat", "repeat-a", "repeat-b")},
		{"POST /v1/keys/revoke", `{"ids":["repeat-a","unknown"]}`},
		{"POST /v1/keys/purge", `{"tenant_id":"repeat"}`},
	} {
		key := fmt.Sprint("repeat-", i)
		first := c.writeWithKey(t, "n1", key, write[0], write[1])
		retry := c.writeWithKey(t, "n2", key, write[0], write[1])
		if first.expectStatus(t, 200); retry.body != first.body || retry.header.Get("Idempotent-Replayed") != "true" {
			t.Errorf("%s: first %s, retry %s %v", write[0], first.body, retry.body, retry.header)
		}
	}
}

func testRetryTransfersLeadershipOnce(t *testing.T, c *cluster) {
	c.writeWithKey(t, "n1", "transfer", "PUT /v1/leader", "{}").expectStatus(t, 200)
	expected, _ := c.findLeaderAndFollowers(t)
	c.writeWithKey(t, "n2", "transfer", "PUT /v1/leader", "{}").expectStatus(t, 200)
	if actual, _ := c.findLeaderAndFollowers(t); actual != expected {
		t.Errorf("the retry moved the leadership from %s to %s", expected.Name, actual.Name)
	}
}

// testTokenRevokedDuringCall revokes a token under concurrent writes, and reads their order from the ledger.
func testTokenRevokedDuringCall(t *testing.T, c *cluster) {
	c.callAsAdmin(t, c.Node("n1"), "PUT /v1/tokens/late", formatTokenBody("admin", "late")).expectStatus(t, 200)
	writer, err := client.New(client.Config{Endpoints: c.Directory().URLs(), Token: "late", Timeout: 30 * time.Second})
	requireNoError(t, err)
	defer writer.Close()
	var writeCount atomic.Int64
	var writers sync.WaitGroup
	ctx := clustertest.NewContext(t)
	for i := range 32 {
		writers.Go(func() {
			// The offsets spread the writers over consecutive log entries.
			time.Sleep(time.Duration(i) * time.Millisecond)
			for err := error(nil); err == nil; writeCount.Add(1) {
				_, err = writer.Entitle(ctx, client.Entitlement{TenantID: client.NewRequestID(), Tier: "pro"})
			}
		})
	}
	clustertest.WaitUntil(t, "the writers are running", func() bool { return writeCount.Load() > 200 })
	c.callAsAdmin(t, c.Node("n2"), "DELETE /v1/tokens/late", "").expectStatus(t, 200)
	writers.Wait()

	// Reading this change back makes n1 apply every earlier write.
	c.callAsAdmin(t, c.Node("n1"), "PUT /v1/tokens/marker", formatTokenBody("viewer", "marker")).expectStatus(t, 200)
	isRevoked := false
	for record, err := range c.AdminClient().Ledgers()[0].Records(ctx, client.EvidenceQuery{Log: api.LogLedger}) {
		if requireNoError(t, err); isRevoked && record.Token == "late" {
			t.Fatalf("record %d is a change by the revoked token", record.Position)
		}
		isRevoked = isRevoked || record.Text == `token "late" revoked`
	}
	if !isRevoked {
		t.Error("the ledger lacks the revocation")
	}
}

func testBatchRevocationAndPurge(t *testing.T, c *cluster) {
	keys := formatNewKeys("bulk", "a", "b", "c", "kept")
	c.callAsAdmin(t, c.Node("n1"), "PUT /v1/keys", keys).expectStatus(t, 200)
	c.runCommand(t, "", "key", "revoke", "a", "b").expectOutput(t, true, "Keys revoked: 2. Already revoked: 0.")
	fromFile := c.runCommand(t, "\ufeffb\r\n\r\nSECRET\r\nc\r\n", "key", "revoke", "--file", "-")
	fromFile.expectOutput(t, false, "Keys revoked: 1. Already revoked: 1. Unknown: 1.")
	fromFile.expectOutput(t, false, "line 3: there is no key")
	c.runCommand(t, "", "key", "revoke").expectOutput(t, false, "either key IDs or --file")
	c.callAsAdmin(t, c.Node("n1"), "POST /v1/keys/purge", `{"tenant_id":""}`).expectProblem(t, 400, "tenant_id")

	c.writeWithKey(t, "n1", "revoke-a", "DELETE /v1/keys/a", "").expectStatus(t, 200)

	c.runCommand(t, "", "key", "purge", "--older-than", "1d").expectOutput(t, true, "Keys purged: 0.")
	c.runCommand(t, "", "key", "purge", "--tenant", "bulk").expectOutput(t, true, "Keys purged: 3.")
	c.writeWithKey(t, "n2", "revoke-a", "DELETE /v1/keys/a", "").expectStatus(t, 200)
	c.writeWithKey(t, "n2", "revoke-b", "DELETE /v1/keys/b", "").expectStatus(t, 404)
	added := decodeResponse[api.KeysAdded](t, c.callAsAdmin(t, c.Node("n2"), "PUT /v1/keys", keys))
	page := decodeResponse[api.KeyPage](t, c.callAsAdmin(t, c.Node("n3"), "GET /v1/keys?tenant_id=bulk", ""))
	if added.Revoked != 3 || added.Present != 1 || len(page.Keys) != 1 {
		t.Errorf("an import after the purge gave %+v and left %+v", added, page.Keys)
	}
	for _, node := range c.Nodes() {
		c.callChatGate(t, node, "secret-c").expectStatus(t, 401)
		c.callChatGate(t, node, "secret-kept").expectStatus(t, 200)
	}
}

var sensitiveRoutes = []string{
	"GET /v1/evidence", "GET /v1/evidence/proofs/0", "POST /v1/evidence/pages", "GET /v1/activity",
	"GET /debug/pprof/heap", "GET /v1/keys", "GET /v1/entitlements", "GET /v1/backup",
}

func (c *cluster) expectNoSensitiveRead(t *testing.T, node *localcluster.Node) {
	t.Helper()
	for _, route := range sensitiveRoutes {
		c.callAsAdmin(t, node, route, "{}").expectProblem(t, 503, api.ProblemNoQuorum)
	}
	for _, route := range []string{"GET /v1/status?local=true", "GET /metrics", "GET /v1/whoami"} {
		c.callAsAdmin(t, node, route, "").expectStatus(t, 200)
	}
}

func TestNodeWithoutQuorumServesNoSensitiveRead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""), "--election-timeout", "1s")
	leader, followers := c.findLeaderAndFollowers(t)
	for _, follower := range followers {
		requireNoError(t, follower.Kill())
	}
	c.expectNoSensitiveRead(t, leader)
}

func TestRemovedNodeReportsRemovalAndCanRejoin(t *testing.T) {
	t.Parallel()
	for name, isDown := range map[string]bool{"running": false, "down": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, buildPolicy(1, ""), "--election-timeout", "1s")
			leader, followers := c.findLeaderAndFollowers(t)
			removed := followers[0]
			if isDown {
				requireNoError(t, removed.Kill())
			}
			_, err := c.AdminClient().RemoveMember(clustertest.NewContext(t), removed.Name)
			requireNoError(t, err)
			if isDown {
				requireNoError(t, removed.Start())
				requireNoError(t, removed.WaitHealthy(clustertest.NewContext(t)))
			}
			for _, node := range []*localcluster.Node{removed, leader} {
				clustertest.WaitUntil(t, node.Name+" reports the removal", func() bool {
					clusterStatus := decodeResponse[api.Status](t, c.callAsAdmin(t, node, "GET /v1/status", ""))
					for _, status := range clusterStatus.Nodes {
						if status.Name == removed.Name {
							return strings.Contains(status.Problem, "was removed") && !status.Member && !status.Voter
						}
					}
					return false
				})
			}
			c.expectNoSensitiveRead(t, removed)

			requireNoError(t, removed.Wipe())
			requireNoError(t, removed.Start())
			c.runCommand(t, "", "member", "add", removed.Name).expectOutput(t, true, "")
			c.consumeUntilDecided(t, removed, formatRequest("rejoined", "u", "r", 1)).expectVerdict(t, 200, 99)
		})
	}
}

// A node that was down while the leader joined has no configuration that names it.
func TestLaggingNodeAcceptsLeaderThatJoinedMeanwhile(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""), "--election-timeout", "1s")
	_, followers := c.findLeaderAndFollowers(t)
	lagging := followers[0]
	requireNoError(t, lagging.Kill())
	joiner, err := c.AddNode("n4")
	requireNoError(t, err)
	requireNoError(t, joiner.Start())
	c.runCommand(t, "", "member", "add", "n4").expectOutput(t, true, "")
	c.runCommand(t, "", "member", "transfer", "n4").expectOutput(t, true, "")
	requireNoError(t, lagging.Start())
	requireNoError(t, lagging.WaitReady(clustertest.NewContext(t)))
}
