package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const (
	scraperWaveRule = `name: scraper-wave
match: {routes: [chat], asns: [64500, 64501], bot_score_below: 30}
limit: {counts: requests, capacity: 5, algorithm: sliding_log, window: 24h}
`
	feedbackPolicy = `rules:
  - name: shed
    match: {models: [large]}
    limit: {capacity: 100, refill: 100/s}
    feedback: {backend: gpu, floor: 0.1, latency_ms: {relax_below: 300, tighten_above: 600}}
`
)

func formatRestrictionBody(rule string) string {
	return fmt.Sprintf(`{"rule":%q,"duration_ms":3600000}`, rule)
}

func TestRules(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, `  - {name: strict, cost: 1, missing_signals: suspect}
gateways: {gateway: {signals: {edge: cloudflare, max_age: 1h}}}
`+feedbackPolicy), longTimeoutFlags...)
	sendRequest := func(t *testing.T, principal, route, signals string) apiResponse {
		t.Helper()
		return c.callConsume(t, c.Nodes()[len(signals)%3],
			fmt.Sprintf(`{"tenant_id":"t","principal_id":%q,"request_id":%q,"route":%q,"model":"small","signals":{%s}}`,
				principal, client.NewRequestID(), route, signals))
	}
	const bot = `"asn":64500,"bot_score":2`
	c.callAsAdmin(t, c.Node("n1"), "PUT /v1/tokens/d", formatTokenBody(api.TokenDetector, "d")).expectStatus(t, 200)
	sendRequest(t, "bot0", "chat", bot).expectVerdict(t, 200, 93)
	c.callAPI(t, c.Node("n2"), "d", "PUT /v1/restrictions", formatRestrictionBody(scraperWaveRule)).expectStatus(t, 200)

	t.Run("a rotating botnet shares one counter", func(t *testing.T) {
		for i := range 12 {
			signals := fmt.Sprintf(
				`"asn":%d,"bot_score":%d,"ip":"198.51.%d.7","user_agent":"v%[3]d","ja4":"t13d_%[3]d"`,
				64500+i%2,
				i+1,
				i,
			)
			r := sendRequest(t, fmt.Sprint("bot", i), "chat", signals)
			if r.Allowed != (i < 5) || r.Limit != "scraper-wave" {
				t.Fatalf("request %d: %s", i, r.body)
			}
		}
	})
	t.Run("another client on the same ASN is unaffected", func(t *testing.T) {
		sendRequest(t, "neighbour", "chat", `"asn":64500,"bot_score":80`).expectVerdict(t, 200, 93)
	})
	t.Run("a detector cannot loosen", func(t *testing.T) {
		looser := strings.Replace(scraperWaveRule, "capacity: 5", "capacity: 500", 1)
		c.callAPI(t, c.Node("n3"), "d", "PUT /v1/restrictions", formatRestrictionBody(looser)).
			expectProblem(t, 422, "only an admin")
	})
	t.Run("activation then removal restores nothing", func(t *testing.T) {
		c.callAsAdmin(t, c.Node("n3"), "DELETE /v1/restrictions/scraper-wave", "").expectStatus(t, 200)
		r := sendRequest(t, "bot0", "chat", bot)
		if r.expectVerdict(t, 200, 100-3*7); r.PolicyVersion != 1 {
			t.Error(r.body)
		}
	})
	t.Run("missing and stale signals take the route's fallback", func(t *testing.T) {
		c.callAsAdmin(t, c.Node("n1"), "PUT /v1/restrictions", formatRestrictionBody(
			"{name: bots, match: {bot_score_below: 30}, "+
				"limit: {counts: requests, capacity: 1, algorithm: sliding_log, window: 24h}}",
		)).expectStatus(t, 200)
		stale := fmt.Sprintf(`"bot_score":99,"observed_at_ms":%d`, time.Now().Add(-2*time.Hour).UnixMilli())
		sendRequest(t, "u", "strict", "").expectVerdict(t, 200, 0)
		sendRequest(t, "u", "strict", stale).expectVerdict(t, 429, 0)
		sendRequest(t, "u", "strict", `"bot_score":0`).expectVerdict(t, 429, 0)
		sendRequest(t, "u", "strict", `"bot_score":99`).expectVerdict(t, 200, 98)
		sendRequest(t, "u", "chat", stale).expectVerdict(t, 200, 91)
	})
	t.Run("the gate reads an edge's headers", func(t *testing.T) {
		for score, expected := range map[string]int{"1": 429, "99": 200} {
			c.callAPI(t, c.Node("n1"), "", "POST /v1/gate/other", "", api.HeaderToken, c.gatewayToken,
				"Cf-Bot-Score", score).
				expectStatus(t, expected)
		}
	})
	t.Run("signals are checked, and belong to the request id", func(t *testing.T) {
		sendRequest(t, "u", "chat", `"ip":"nowhere"`).expectProblem(t, 400, "signals.ip")
		sendRequest(t, "u", "chat", `"score":1`).expectProblem(t, 400, "score")
		const body = `{"tenant_id":"t","request_id":"same","cost_units":1,"attributes":{"login":"%s"}}`
		c.callConsume(t, c.Node("n1"), fmt.Sprintf(body, "a")).expectStatus(t, 200)
		c.callConsume(t, c.Node("n1"), fmt.Sprintf(body, "b")).expectProblem(t, 422, api.ProblemIDReused)
	})
	t.Run("a backend's report tightens its rule", func(t *testing.T) {
		c.callAPI(t, c.Node("n1"), c.gatewayToken, "PUT /v1/backends/gpu", `{"latency_ms":900}`).expectStatus(t, 200)
		rules := decodeResponse[api.Rules](t, c.callAsAdmin(t, c.Node("n2"), "GET /v1/rules", "")).Rules
		if rules[0].RatePercent != 75 {
			t.Errorf("%+v", rules)
		}
	})
}

func TestLoginProtectionCountsOnlyFailures(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../ops/rules/login.yaml")
	requireNoError(t, err)
	const tiers = "version: 1\ntiers: [{name: free, limits: [{name: base, capacity: 10000, refill: 100/s}]}]\n"
	c := startCluster(t, append([]byte(tiers), example...), longTimeoutFlags...)
	// attemptLogin returns the name of the rule that denies the attempt, or "".
	attemptLogin := func(name, address string, isPasswordCorrect bool) string {
		t.Helper()
		request := client.Request{
			TenantID: "login", Route: "login", RequestID: client.NewRequestID(), Reserve: true,
			Attributes: map[string]string{"login": name}, Signals: &client.Signals{IP: address},
		}
		verdict, err := c.Client().Consume(clustertest.NewContext(t), request)
		if _, denied := errors.AsType[*client.DeniedError](err); denied {
			return verdict.Limit
		}
		if requireNoError(t, err); isPasswordCorrect {
			body := fmt.Sprintf(`{"tenant_id":"login","request_id":%q,"cost_units":0}`, request.RequestID)
			c.callAPI(t, c.Node("n1"), c.gatewayToken, "POST /v1/settle", body).expectStatus(t, 200)
		}
		return ""
	}
	expectRule := func(actual, expected string) {
		t.Helper()
		if actual != expected {
			t.Fatalf("locked out by %q, expected %q", actual, expected)
		}
	}
	for range 25 {
		expectRule(attemptLogin("ann", "192.0.2.1", true), "")
	}
	for i := range 5 {
		expectRule(attemptLogin("ann", fmt.Sprintf("10.0.%d.1", i), false), "")
	}
	expectRule(attemptLogin("Ann", "10.0.9.1", true), "login-name")
	for i := range 20 {
		expectRule(attemptLogin(fmt.Sprint("guess", i), fmt.Sprint("192.0.2.", i), false), "")
	}
	expectRule(attemptLogin("bob", "192.0.2.200", true), "login-prefix")
	expectRule(attemptLogin("bob", "198.51.100.1", true), "")
}
