package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// writeZoneDatabase returns a ZONEINFO directory in which Europe/Paris has a constant offset.
func writeZoneDatabase(t *testing.T, offsetSeconds int) string {
	// TZif version 1: a header with one local time type and 4 bytes of names, then both.
	file := append([]byte("TZif"), make([]byte, 32)...)
	for _, field := range []int{1, 4, offsetSeconds} {
		file = binary.BigEndian.AppendUint32(file, uint32(field))
	}
	directory := t.TempDir()
	requireNoError(t, os.Mkdir(filepath.Join(directory, "Europe"), 0o700))
	requireNoError(t,
		os.WriteFile(filepath.Join(directory, "Europe", "Paris"), append(file, "\x00\x00TST\x00"...), 0o600))
	return directory
}

func TestNodesWithDifferentZoneDatabasesAgree(t *testing.T) {
	t.Parallel()
	// In n1's database it is about noon, so no window ends during the test.
	offsetSeconds := (12 - time.Now().UTC().Hour()) * 3600
	databases := map[string]string{
		"n1": writeZoneDatabase(t, offsetSeconds),
		"n2": writeZoneDatabase(t, offsetSeconds+5*3600),
		"n3": writeZoneDatabase(t, offsetSeconds-5*3600),
	}
	c := connectToCluster(t, clustertest.Start(t, localcluster.Options{
		Policy: buildPolicy(1, ""), ServeFlags: longTimeoutFlags,
		Env: func(node string) []string { return []string{"ZONEINFO=" + databases[node]} },
	}))
	key, err := c.Directory().ReadPolicyKey()
	requireNoError(t, err)
	envelope, err := policy.Sign(buildPolicy(2, `customers:
  - {tenant: daily, limits: [{name: base, algorithm: fixed_window, capacity: 10, window: day, zone: Europe/Paris}]}
  - {tenant: models, limits: [{name: large, models: [large], counts: requests, capacity: 1, refill: 1/366d}]}
unmatched: {tenant: gated}
rules:
  - name: midday
    match: {tenants: [ruled], time_of_day: {from: "11:00", to: "14:00", zone: Europe/Paris}}
    limit: {capacity: 5, refill: 1/366d}
  - {name: costly, match: {tenants: [gated], models: [large]}, limit: {capacity: 1, refill: 1/366d}}`), key)
	requireNoError(t, err)
	c.callAsAdmin(t, c.Node("n1"), "PUT "+api.PathPolicy, string(envelope)).expectStatus(t, 200)

	for i, node := range c.Nodes() {
		principal := fmt.Sprint("u", i)
		c.consumeUntilDecided(t, node, formatRequest("daily", principal, client.NewRequestID(), 10)).
			expectVerdict(t, 200, 0)
		denial := c.consumeUntilDecided(t, node, formatRequest("daily", principal, client.NewRequestID(), 10))
		if wait := time.Duration(denial.RetryAfterMs) * time.Millisecond; wait < 10*time.Hour || wait > 12*time.Hour {
			t.Errorf("%s: actual wait %s, expected the time until midnight in n1's database", node.Name, wait)
		}
		c.consumeUntilDecided(t, node, formatRequest("ruled", principal, client.NewRequestID(), 1)).
			expectVerdict(t, 200, int64(4-i))
	}
	clustertest.WaitUntil(t, "the replicas have equal digests", func() bool {
		digests := map[string]bool{}
		for _, node := range c.Nodes() {
			digests[c.fetchNodeStatus(t, node).HistoryDigest] = true
		}
		return len(digests) == 1
	})
	page := c.callAsAdmin(t, c.Node("n2"), "POST /v1/evidence/pages", `{"from":0}`)
	if !strings.Contains(page.body, "zone_tables") {
		t.Errorf("the evidence has no zone_tables: %.500s", page.body)
	}

	t.Run("an unknown model pays per-model limits and rules", func(t *testing.T) {
		for _, expectedStatus := range []int{200, 429} {
			c.consumeUnits(t, c.Node("n1"), "models", 1).expectStatus(t, expectedStatus)
			c.callAPI(t, c.Node("n1"), "", "GET "+api.PathGate, "", "Quorumgate-Token", c.gatewayToken,
				"X-Forwarded-Method", "POST", "X-Forwarded-Host", "h", "X-Forwarded-Uri", "/other",
			).expectStatus(t, expectedStatus)
		}
	})
}
