package e2e

import (
	"crypto/ed25519"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

// TestEveryOperationMatchesOpenAPIDocument also fails if a response has a field that the document omits.
func TestEveryOperationMatchesOpenAPIDocument(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""), longTimeoutFlags...)
	c.contract.forbidUndeclaredFields()
	key, err := c.Directory().ReadPolicyKey()
	requireNoError(t, err)
	leader, followers := c.findLeaderAndFollowers(t)
	for _, call := range [][2]string{
		{"GET /v1/openapi.json"}, {"GET /healthz"}, {"HEAD /healthz"}, {"GET /readyz"}, {"HEAD /readyz"},
		{"PUT /v1/policy", signEnvelope(buildPolicy(2, feedbackPolicy), key)}, {"GET /v1/policy"},
		{"PUT /v1/entitlements", `{"tenant_id":"t","principal_id":"u","tier":"pro"}`},
		{"POST /v1/consume", `{"tenant_id":"t","request_id":"r","route":"chat","body":{},` +
			`"model":"m","session_id":"s","api_key_id":"k"}`},
		{"POST /v1/consume/batch", formatBatch(
			formatRequest("t", "u", "a", 400), formatRequest("t", "u", "b", 400), formatRequest("t", "u", "c", 501))},
		{"POST /v1/consume", formatReservation("o", "r", 9)}, {"POST /v1/settle", formatRequest("o", "u", "r", 0)},
		{"GET /v1/usage?tenant_id=o&principal_id=u"},
		{"PUT /v1/entitlements/imports/i"},
		{"PUT /v1/entitlements/imports/i/rows", `{"entitlements":[{"tenant_id":"o","tier":"pro"}]}`},
		{"PUT /v1/entitlements/imports/i/commit"}, {"DELETE /v1/entitlements/imports/absent"},
		{"GET /v1/entitlements"}, {"DELETE /v1/entitlements?tenant_id=o"},
		{"PUT /v1/keys", fmt.Sprintf(`{"keys":[{"id":"k","tenant_id":"t","principal_id":"v","secret_sha256":%q}]}`,
			client.SecretSHA256("s"))},
		{"GET /v1/keys?tenant_id=t"}, {"POST /v1/keys/revoke", `{"ids":["absent"]}`}, {"POST /v1/keys/purge", "{}"},
		{"PUT /v1/restrictions", formatRestrictionBody(scraperWaveRule)},
		{"PUT /v1/backends/gpu", `{"latency_ms":12.5}`}, {"GET /v1/rules"},
		{"PUT /v1/restrictions/scraper-wave/expiry", `{"duration_ms":1000000}`},
		{"DELETE /v1/restrictions/scraper-wave"},
		{"PUT /v1/evidence/followers/archive", `{"position":1}`}, {"GET /v1/evidence"},
		{"DELETE /v1/evidence/followers/archive"},
		{"GET /v1/evidence/build"}, {"GET /v1/evidence/proofs/0"}, {"POST /v1/evidence/pages", `{"from":0}`},
		{"PUT /v1/tokens/v", formatTokenBody("viewer", "v")}, {"GET /v1/tokens"}, {"DELETE /v1/tokens/v"},
		{"GET /v1/policy/keys"}, {"GET /v1/status?digest=true"}, {"GET /metrics"}, {"GET /v1/activity?seconds=2"},
		{"GET /v1/whoami"}, {"GET /debug/pprof/heap"},
		{"GET /v1/rejections"}, {"GET /ui"}, {"GET /ui/"}, {"GET /ui/main.js"}, {"GET /v1/backup"},
		{"PUT /v1/members/" + followers[0].Name}, {"DELETE /v1/members/absent"},
		{"PUT /v1/leader", `{"name":"` + leader.Name + `"}`},
	} {
		if r := c.callAsAdmin(t, leader, call[0], call[1]); r.Status >= 400 {
			t.Errorf("%s: %s", call[0], r.body)
		}
	}
	keys := decodeResponse[api.PolicyKeys](t, c.callAsAdmin(t, leader, "GET /v1/policy/keys", ""))
	keys.Generation++
	keys.Signature = ed25519.Sign(key,
		fmt.Appendf(nil, "quorumgate policy keys v1\n%d\n%x\n", keys.Generation, keys.Keys[0]))
	rotation, err := json.Marshal(keys)
	requireNoError(t, err)
	c.callAsAdmin(t, leader, "PUT /v1/policy/keys", string(rotation)).expectStatus(t, 200)

	c.callChatGate(t, leader, "s").expectStatus(t, 200)
	c.callAPI(t, leader, "s", "POST /v1/gate/chat", "", "Quorumgate-Token", c.gatewayToken).expectStatus(t, 200)
	c.callConsume(t, leader, formatRequest("t", "v", "rest", 86)).expectVerdict(t, 200, 0)
	c.callChatGate(t, leader, "s").expectStatus(t, 429)
	c.callAPI(t, leader, "s", "GET /v1/gate", "").expectStatus(t, 500)
	c.callAPI(t, leader, "s", "GET /v1/request-id", "", "Quorumgate-Token", c.gatewayToken).expectStatus(t, 200)
	c.callAPI(t, leader, "s", "GET /v1/request-id", "").expectStatus(t, 500)
	c.callAsAdmin(t, leader, "DELETE /v1/keys/k", "").expectStatus(t, 200)

	for path, item := range c.contract.document.Paths.Map() {
		for method, operation := range item.Operations() {
			if !c.contract.succeeded[operation] {
				t.Errorf("%s %s is described, but this test has no successful call of it", method, path)
			}
		}
	}

	// The validator must reject a modified response.
	denied := c.callConsume(t, leader, formatRequest("t", "v", "denied", 50))
	denied.expectStatus(t, 429)
	for old, replacement := range map[string]string{
		`"FAIL"`: `"MAYBE"`, `"replayed":false,`: "", `"tier"`: `"extra":1,"tier"`,
	} {
		altered := denied
		altered.body = strings.Replace(denied.body, old, replacement, 1)
		if c.contract.validateExchange(httptest.NewRequest("POST", "/v1/consume", nil), "", altered) == nil {
			t.Errorf("the document accepts %s", altered.body)
		}
	}
}
