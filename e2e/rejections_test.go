package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const messagePolicy = `version: 1
tiers:
  - name: free
    limits:
      - {name: base, algorithm: fixed_window, window: 366d, capacity: 10}
      - {name: calls, counts: requests, routes: [counted], capacity: 1, refill: 1/1m}
  - {name: pro, limits: [{name: base, algorithm: fixed_window, window: 366d, capacity: 100}]}
routes:
  - {name: chat, match: {path: /chat}, cost: 7, require_identity: true}
  - {name: huge, match: {path: /huge}, cost: 11}
  - {name: counted, match: {path: /counted}, cost: 1}
  - {name: watched, match: {path: /watched}, cost: 1}
rules:
  - name: scraper-trap
    match: {routes: [watched]}
    count_by: [tenant]
    limit: {counts: requests, capacity: 1, refill: 1/1d}
`

func TestErrorResponses(t *testing.T) {
	t.Parallel()
	c := startCluster(t, []byte(messagePolicy), "--deadline", "3s", "--election-timeout", "1s")
	t.Run("messages", func(t *testing.T) { testEndClientMessages(t, c) })
	t.Run("lookup", func(t *testing.T) { testRejectionLookup(t, c) })
	t.Run("outage", func(t *testing.T) { testErrorsAreCountedOnce(t, c) })
}

func (c *cluster) callGate(t *testing.T, path, secret string) apiResponse {
	t.Helper()
	return c.callAPI(t, c.Node("n1"), secret, "GET /v1/gate", "", "Quorumgate-Token", c.gatewayToken,
		"X-Forwarded-Method", "POST", "X-Forwarded-Host", "api.example.com", "X-Forwarded-Uri", path)
}

func (r apiResponse) requireRequestID(t *testing.T) string {
	t.Helper()
	requestID := r.header.Get("X-Request-Id")
	if requestID == "" || r.header.Get("Request-Id") != requestID {
		t.Fatalf("a %d lacks a request id: %v", r.Status, r.header)
	}
	return requestID
}

func testEndClientMessages(t *testing.T, c *cluster) {
	secret := c.addAPIKey(t, "messages", "ann")
	for _, step := range []struct {
		path    string
		status  int
		pattern string
	}{
		{"/chat", 200, `Ratelimit:\["base";r=3\] Ratelimit-Policy:\["base";q=10;w=\d+;quorumgate-unit="cost"\]`},
		{"/chat", 429, `is 7, and 3 of 10 units remain\. Try again on \d{4}-\d\d-\d\d at 00:00:0\d UTC\.`},
		{"/huge", 422, `is 11, and the rate limit allows at most 10 units`},
		{"/counted", 200, `Ratelimit-Policy:\["calls";q=1;w=60\]`},
		{"/counted", 429, `0 of 1 requests remain\. Try again in `},
		{"/watched", 200, `Quorumgate-Receipt`},
		{"/watched", 429, `Rate limit reached\. Try again on `},
	} {
		response := c.callGate(t, step.path, secret)
		actual := fmt.Sprint(response.header, response.body)
		if response.Status != step.status || !regexp.MustCompile(step.pattern).MatchString(actual) ||
			strings.Contains(actual, "scraper-trap") {
			t.Errorf("expected %+v and no rule name, actual %d %s", step, response.Status, actual)
		}
	}
}

func testRejectionLookup(t *testing.T, c *cluster) {
	node, revokedSecret := c.Node("n2"), c.addAPIKey(t, "lookup", "bob")
	c.callAsAdmin(t, node, "DELETE /v1/keys/lookup-bob", "").requireRequestID(t)
	c.callAPI(t, node, "", "GET /healthz", "").requireRequestID(t)
	c.callGate(t, "/other", "").requireRequestID(t)
	if actual := c.callConsume(t, node, formatRequest("lookup", "u", "reused", 1)).
		requireRequestID(t); actual != "reused" {
		t.Errorf("a verdict has the request id %q", actual)
	}
	for cause, response := range map[string]apiResponse{
		`API key "lookup-bob" is revoked`: c.callGate(t, "/chat", revokedSecret),
		"not a known API key":             c.callGate(t, "/chat", "sk-SECRET"),
		`can never fit: limit "base"`:     c.callGate(t, "/huge", ""),
		"must send a gateway token":       c.callAPI(t, node, "", "GET /v1/gate", ""),
		"with other contents":             c.callConsume(t, node, formatRequest("lookup", "u", "reused", 2)),
		"malformed JSON":                  c.callConsume(t, node, "{"),
		"no reservation is open": c.callAsAdmin(t, node, "POST /v1/settle",
			formatRequest("lookup", "u", "absent", 1)),
		"this cluster's API tokens": c.callAPI(t, node, "SECRET", "GET /v1/policy", ""),
	} {
		c.runCommand(t, "", "rejections", response.requireRequestID(t)).expectOutput(t, true, cause)
	}
	c.consumeBatch(t, node, formatRequest("batched", "u", "item", 11))
	c.runCommand(t, "", "rejections", "--tenant", "batched", "--json").expectOutput(t, true, `"item"`)
	c.runCommand(t, "", "rejections", "unknown-id").expectOutput(t, false, "no rejection has the request id")
	c.callAsAdmin(t, node, "GET /v1/rejections?id=x", "").expectProblem(t, 400, "unknown parameter")
	c.callAPI(t, node, c.gatewayToken, "GET /v1/rejections", "").expectStatus(t, 403)
}

func testErrorsAreCountedOnce(t *testing.T, c *cluster) {
	node := c.Node("n1")
	requireNoError(t, c.Node("n2").Kill())
	requireNoError(t, c.Node("n3").Kill())
	clustertest.WaitUntil(t, "n1 is unready", func() bool {
		return c.callAPI(t, node, "", "GET /readyz", "").Status == 503
	})
	responses := []apiResponse{
		c.consumeUnits(t, node, "outage", 1),
		c.callGate(t, "/other", ""),
		c.callAsAdmin(t, node, "POST /v1/settle", formatRequest("outage", "u", "r", 1)),
		// The node cannot check a token that it does not know.
		c.callAPI(t, node, "", "POST /v1/gate/other", "", "Quorumgate-Token", "new"),
		c.callAPI(t, node, "new", "POST /v1/consume", formatRequest("outage", "u", "r", 1)),
		c.callAPI(t, node, "new", "POST /v1/consume/batch", formatBatch(formatRequest("outage", "u", "r", 1))),
		c.callAPI(t, node, "new", "POST /v1/settle", formatRequest("outage", "u", "r", 1)),
	}
	for _, response := range responses {
		response.expectStatus(t, 503)
	}
	expected := fmt.Sprintf("quorumgate_decisions_total{outcome=\"ERROR\"} %d\n", len(responses))
	metrics := c.callAsAdmin(t, node, "GET /metrics", "").body
	actual := regexp.MustCompile(`quorumgate_decisions_total\{outcome="ERROR.*\n`).FindString(metrics)
	if actual != expected {
		t.Errorf("expected %q, actual %q", expected, actual)
	}
}
