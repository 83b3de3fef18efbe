package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestFailedAuthentication(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, `gateways:
  gateway: {request_id_header: X-Request-Id, client_address_header: X-Forwarded-For}
identity:
  - name: login
    tenant: {value: acme}
    jwt: {issuer: login, audience: api, algorithms: [EdDSA], jwks_url: "http://127.0.0.1/never-fetched"}
rules:
  - name: guessing
    match: {ips: [198.51.100.0/24]}
    count_by: [ip]
    limit: {counts: failed_authentications, capacity: 3, refill: 1/24h}`), longTimeoutFlags...)
	leader, followers := c.findLeaderAndFollowers(t)
	secret := strings.TrimSpace(c.runCommand(t, "", "key", "create", "acme", "ann").stdout)
	for _, follower := range followers {
		// A follower that had not applied the new key would verify a token twice, and count it twice.
		c.callAsAdmin(t, follower, "GET /v1/policy", "").expectStatus(t, 200)
	}
	requestCount := 0
	callGate := func(address, key string) apiResponse {
		requestCount++
		return c.callAPI(t, followers[requestCount%2], key, "GET /v1/gate", "", "Quorumgate-Token", c.gatewayToken,
			"X-Forwarded-Method", "POST", "X-Forwarded-Host", "api.example.com", "X-Forwarded-Uri", "/chat",
			"X-Request-Id", fmt.Sprint(requestCount), "X-Forwarded-For", fmt.Sprint(address, ":", 40000+requestCount))
	}

	// An idle cluster commits about one entry a second.
	const rejectionCount = 100
	firstIndex := c.fetchNodeStatus(t, leader).AppliedIndex
	for range rejectionCount {
		callGate("192.0.2.1", "sk-wrong").expectStatus(t, 401)
	}
	if entryCount := c.fetchNodeStatus(t, leader).AppliedIndex - firstIndex; entryCount > rejectionCount/2 {
		t.Errorf("%d rejections wrote %d log entries", rejectionCount, entryCount)
	}
	expectedMetric := `quorumgate_token_rejections_total{provider="login",reason="malformed"} 50`
	if metrics := c.callAsAdmin(t, followers[0], "GET /metrics", "").body; !strings.Contains(metrics, expectedMetric) {
		t.Errorf("the metrics lack %s", expectedMetric)
	}

	callGate("198.51.100.7", secret).expectStatus(t, 200)
	for _, expected := range []int{401, 401, 401, 429, 429} {
		callGate("198.51.100.7", "qgk_wrong").expectStatus(t, expected)
	}
	callGate("198.51.100.7", secret).expectStatus(t, 429)
	callGate("198.51.100.8", secret).expectStatus(t, 200)

	exportPath := filepath.Join(t.TempDir(), "export.jsonl")
	c.runCommand(t, "", "evidence", "export", "--output", exportPath).expectOutput(t, true, "")
	c.runCommand(t, "", "evidence", "verify", exportPath).expectOutput(t, true, "")
}
