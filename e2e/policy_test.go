package e2e

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// signEnvelope signs text without validating it, unlike policy.Sign.
func signEnvelope(text []byte, key ed25519.PrivateKey) string {
	signed := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(policy.PayloadType), policy.PayloadType, len(text), text)
	return fmt.Sprintf(`{"payloadType":%q,"payload":%q,"signatures":[{"sig":%q}]}`,
		policy.PayloadType, base64.StdEncoding.EncodeToString(text),
		base64.StdEncoding.EncodeToString(ed25519.Sign(key, signed)))
}

// The subtests run sequentially, because each one activates a newer policy.
func TestPolicies(t *testing.T) {
	t.Parallel()
	c := startCluster(t, nil, longTimeoutFlags...)
	key, err := c.Directory().ReadPolicyKey()
	requireNoError(t, err)
	version, n1 := 1, c.Node("n1")
	applyPolicy := func(t *testing.T, extra string) {
		version++
		c.callAsAdmin(t, c.Nodes()[version%3], "PUT /v1/policy", signEnvelope(buildPolicy(version, extra), key)).
			expectStatus(t, 200)
	}

	t.Run("no policy is an error", func(t *testing.T) {
		c.consumeUnits(t, n1, "first", 1).expectProblem(t, 503, api.ProblemNoPolicy)
		applyPolicy(t, "")
		c.consumeUnits(t, n1, "first", 1).expectVerdict(t, 200, 99)
	})

	t.Run("a rejected policy leaves the old one active", func(t *testing.T) {
		c.callAsAdmin(t, n1, "PUT /v1/entitlements", `{"tenant_id":"paying","tier":"pro"}`).expectStatus(t, 200)
		next := buildPolicy(99, "")
		signEditedPolicy := func(old, replacement string) string {
			return signEnvelope(bytes.ReplaceAll(next, []byte(old), []byte(replacement)), key)
		}
		validEnvelope := signEnvelope(next, key)
		encode := base64.StdEncoding.EncodeToString
		for body, cause := range map[string]string{
			string(next): "unsigned",
			strings.Split(validEnvelope, "[")[0] + "[]}":                                 "unsigned",
			signEnvelope(next, ed25519.NewKeyFromSeed(make([]byte, 32))):                 "unknown key",
			strings.Replace(validEnvelope, encode(next), encode(buildPolicy(98, "")), 1): "changed after signing",
			signEnvelope(buildPolicy(version-1, ""), key):                                "not newer",
			signEnvelope(buildPolicy(version, "# edited"), key):                          "not newer",
			signEditedPolicy("capacity: 500,", "capacity: 50,"):                          "inconsistent",
			signEditedPolicy("capacity: 100,", "capacity: 0,"):                           "capacity",
			signEditedPolicy("1/366d", "0/s"):                                            "refill",
			signEditedPolicy("name: base", "name: basis"):                                "base",
			signEditedPolicy("routes:", "routs:"):                                        "routs",
			signEditedPolicy("per: tenant", "per: session"):                              "cannot become per session",
			signEditedPolicy("name: pro", "name: gold"):                                  `drops tier "pro"`,
		} {
			for _, node := range c.Nodes() {
				c.callAsAdmin(t, node, "PUT /v1/policy", body).expectProblem(t, 422, cause)
			}
		}
		activePolicy := decodeResponse[api.Policy](t, c.callAsAdmin(t, n1, "GET /v1/policy", ""))
		if activePolicy.Text != string(buildPolicy(version, "")) {
			t.Errorf("the active policy is\n%s", activePolicy.Text)
		}
	})

	t.Run("a reload refills nothing and applies immediately", func(t *testing.T) {
		c.consumeUnits(t, n1, "reload", 100).expectVerdict(t, 200, 0)
		for i := range 10 {
			// Only a node that has applied this version can price its new route.
			applyPolicy(t, fmt.Sprintf("  - {name: new%d, cost: 1}", i))
			r := c.callConsume(t, c.Nodes()[i/3%3],
				fmt.Sprintf(`{"tenant_id":"reload","principal_id":"u","request_id":"%d","route":"new%d"}`, i, i))
			if r.expectVerdict(t, 429, 0); r.PolicyVersion != int64(version) {
				t.Errorf("decided under version %d, expected %d", r.PolicyVersion, version)
			}
		}
	})

	t.Run("a full table evicts no bucket", func(t *testing.T) {
		applyPolicy(t, "tables: {buckets: 100}")
		c.consumeUnits(t, n1, "crowd", 100).expectVerdict(t, 200, 0)
		var requests []string
		for i := range 1000 {
			requests = append(requests, formatRequest("crowd", fmt.Sprint(i), "r", 1))
		}
		passCount := 0
		for _, decision := range c.consumeBatch(t, n1, requests...) {
			if decision.Allowed {
				passCount++
			} else if decision.Type != api.ProblemTableFull || *decision.MayHaveCharged {
				t.Fatalf("actual %+v, expected a table-full error", decision)
			}
		}
		if passCount == 0 || passCount >= 100 {
			t.Errorf("%d new principals passed with capacity for 100 buckets", passCount)
		}
		c.consumeUnits(t, n1, "crowd", 1).expectVerdict(t, 429, 0)
	})
}

func TestIdlePrincipalsExpire(t *testing.T) {
	t.Parallel()
	c := startCluster(
		t,
		[]byte(
			"{version: 1, idempotency_window: 1s, "+
				"tiers: [{name: free, limits: [{name: base, capacity: 1, refill: 1/s}]}]}",
		),
		longTimeoutFlags...)
	var requests []string
	for i := range 1000 {
		requests = append(requests, formatRequest("crowd", fmt.Sprint(i), "r", 1))
	}
	// The second round shows that an id is a new request after its window.
	for range 2 {
		var decidedAtMs int64
		for _, decision := range c.consumeBatch(t, c.Node("n1"), requests...) {
			if decidedAtMs = decision.DecidedAtMs; !decision.Allowed || decision.Replayed {
				t.Fatalf("actual %+v", decision)
			}
		}
		for _, node := range c.Nodes() {
			clustertest.WaitUntil(t, node.Name+" has empty tables", func() bool {
				status := c.fetchNodeStatus(t, node)
				return status.ClusterTimeMs > decidedAtMs && status.Buckets == 0 && status.Requests == 0
			})
		}
	}
}
