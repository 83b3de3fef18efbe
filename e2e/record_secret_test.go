package e2e

import (
	"regexp"
	"testing"
)

func TestEvidenceDoesNotRevealAddresses(t *testing.T) {
	t.Parallel()
	const rules = `gateways: {gateway: {signals: {edge: cloudflare}}}
rules: [{name: by-ip, match: {}, count_by: [ip], limit: {capacity: 100, refill: 1/s}}]
`
	const request = `{"tenant_id":"t","principal_id":"u","request_id":"r","cost_units":1,` +
		`"signals":{"ip":"198.51.100.7"}}`
	// An unkeyed digest would be identical in both clusters, and could be reversed by enumerating addresses.
	digestPattern := regexp.MustCompile(`"(?:key|fingerprint)":"[0-9a-f]+"`)
	digests := map[string]bool{}
	for range 2 {
		c := startCluster(t, buildPolicy(1, rules), longTimeoutFlags...)
		node := c.Node("n1")
		c.consumeUntilDecided(t, node, request).expectStatus(t, 200)
		c.callAsAdmin(t, node, "GET /v1/policy", "").expectStatus(t, 200) // The node has now applied the decision.
		page := c.callAsAdmin(t, node, "POST /v1/evidence/pages", `{"from":0}`)
		for _, digest := range digestPattern.FindAllString(page.body, -1) {
			digests[digest] = true
		}
	}
	if len(digests) != 4 {
		t.Errorf("expected a different key and fingerprint in each cluster, actual %v", digests)
	}
}
