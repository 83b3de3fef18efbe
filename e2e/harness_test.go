package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// buildPolicy returns a policy with a negligible refill and an idempotency window that outlasts a test. extra is
// appended after the last route.
func buildPolicy(version int, extra string) []byte {
	return fmt.Appendf(nil, `version: %d
idempotency_window: 1h
tiers:
  - name: free
    limits:
      - {name: base, capacity: 100, refill: 1/366d}
      - {name: tenant, per: tenant, capacity: 1000, refill: 1/366d}
  - name: pro
    limits:
      - {name: base, capacity: 500, refill: 1/366d}
      - {name: tenant, per: tenant, capacity: 5000, refill: 1/366d}
routes:
  - {name: chat, match: {path: /chat}, cost: 7, require_identity: true}
%s
`, version, extra)
}

// longTimeoutFlags prevent spurious 503s and elections on a busy machine.
var longTimeoutFlags = []string{"--deadline", "30s", "--election-timeout", "1s"}

type cluster struct {
	*localcluster.Cluster
	gatewayToken, adminToken string
	httpClient               *http.Client
	contract                 *contract
}

func startCluster(t *testing.T, policy []byte, settings ...string) *cluster {
	t.Helper()
	return connectToCluster(t, clustertest.Start(t, localcluster.Options{Policy: policy, ServeFlags: settings}))
}

func connectToCluster(t *testing.T, running *localcluster.Cluster) *cluster {
	t.Helper()
	// Keep-alive is disabled because tests kill nodes.
	c := &cluster{
		Cluster:    running,
		httpClient: &http.Client{Timeout: clustertest.WaitTimeout, Transport: &http.Transport{DisableKeepAlives: true}},
	}
	c.httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	var err error
	c.gatewayToken, err = c.Directory().ReadGatewayToken()
	requireNoError(t, err)
	c.adminToken, err = c.Directory().ReadAdminToken()
	requireNoError(t, err)
	c.contract = loadContract(t, c.callAPI(t, c.Node("n1"), c.gatewayToken, "GET "+api.PathOpenAPI, "").body)
	return c
}

// findLeaderAndFollowers waits for a leader, and returns it and the other nodes.
func (c *cluster) findLeaderAndFollowers(t *testing.T) (leader *localcluster.Node, followers []*localcluster.Node) {
	t.Helper()
	leader, err := c.WaitForLeader(clustertest.NewContext(t))
	requireNoError(t, err)
	for _, node := range c.Nodes() {
		if node != leader {
			followers = append(followers, node)
		}
	}
	return leader, followers
}

// apiResponse is an HTTP response. Decision is set if the body is a verdict or a problem.
type apiResponse struct {
	api.Decision
	header http.Header
	body   string
}

// callAPI sends a request and validates it against the OpenAPI document. route has the form "GET /v1/status", and
// headers alternates names and values.
func (c *cluster) callAPI(
	t *testing.T,
	node *localcluster.Node,
	token, route, body string,
	headers ...string,
) apiResponse {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, node.URL+path, strings.NewReader(body))
	requireNoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.httpClient.Do(request)
	requireNoError(t, err)
	defer response.Body.Close()
	r := readResponse(t, response)
	if c.contract != nil {
		if err := c.contract.validateExchange(request, body, r); err != nil {
			t.Errorf("%s violates the specification in httpapi/openapi/: %v", route, err)
		}
	}
	return r
}

func readResponse(t *testing.T, response *http.Response) apiResponse {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	requireNoError(t, err)
	r := apiResponse{header: response.Header, body: string(body)}
	if json.Unmarshal(body, &r.Decision) == nil && r.Title != "" && r.Status != response.StatusCode {
		t.Errorf("a problem with the status %d had the HTTP status %d", r.Status, response.StatusCode)
	}
	r.Status = response.StatusCode
	return r
}

func formatRequest(tenant, principal, id string, costUnits int) string {
	return fmt.Sprintf(`{"tenant_id":%q,"principal_id":%q,"request_id":%q,"cost_units":%d}`,
		tenant, principal, id, costUnits)
}

func formatBatch(requests ...string) string {
	return `{"requests":[` + strings.Join(requests, ",") + `]}`
}

func (c *cluster) callConsume(t *testing.T, node *localcluster.Node, body string) apiResponse {
	t.Helper()
	return c.callAPI(t, node, c.gatewayToken, "POST "+api.PathConsume, body)
}

// consumeUnits sends a request with a new id for principal u of tenant.
func (c *cluster) consumeUnits(t *testing.T, node *localcluster.Node, tenant string, costUnits int) apiResponse {
	t.Helper()
	return c.callConsume(t, node, formatRequest(tenant, "u", client.NewRequestID(), costUnits))
}

// consumeUntilDecided retries a request until its status is not 503.
func (c *cluster) consumeUntilDecided(t *testing.T, node *localcluster.Node, body string) (r apiResponse) {
	t.Helper()
	clustertest.WaitUntil(t, "there is a verdict", func() bool {
		r = c.callConsume(t, node, body)
		return r.Status != http.StatusServiceUnavailable
	})
	return r
}

func (c *cluster) consumeBatch(t *testing.T, node *localcluster.Node, requests ...string) []api.Decision {
	t.Helper()
	decisions := decodeResponse[api.BatchResponse](
		t,
		c.callAPI(t, node, c.gatewayToken, "POST "+api.PathConsumeBatch, formatBatch(requests...)),
	).Decisions
	if len(decisions) != len(requests) {
		t.Fatalf("%d decisions for %d requests", len(decisions), len(requests))
	}
	return decisions
}

func (c *cluster) callAsAdmin(t *testing.T, node *localcluster.Node, route, body string) apiResponse {
	t.Helper()
	return c.callAPI(t, node, c.adminToken, route, body)
}

func (c *cluster) fetchNodeStatus(t *testing.T, node *localcluster.Node) api.NodeStatus {
	t.Helper()
	response := c.callAsAdmin(t, node, "GET /v1/status?local=true", "")
	for _, status := range decodeResponse[api.Status](t, response).Nodes {
		if status.Name == node.Name {
			return status
		}
	}
	t.Fatalf("%s is missing from its own status", node.Name)
	return api.NodeStatus{}
}

// decodeResponse requires status 200 and decodes the JSON body.
func decodeResponse[T any](t *testing.T, r apiResponse) (value T) {
	t.Helper()
	r.expectStatus(t, http.StatusOK)
	requireNoError(t, json.Unmarshal([]byte(r.body), &value))
	return value
}

func (r apiResponse) expectStatus(t *testing.T, status int) {
	t.Helper()
	if r.Status != status {
		t.Fatalf("actual %d %.500s, expected %d", r.Status, r.body, status)
	}
}

func (r apiResponse) expectVerdict(t *testing.T, status int, remainingUnits int64) {
	t.Helper()
	if r.Status != status || r.Allowed != (status == http.StatusOK) || r.RemainingUnits != remainingUnits {
		t.Fatalf("actual %d %s, expected %d with %d left", r.Status, r.body, status, remainingUnits)
	}
}

func (r apiResponse) expectProblem(t *testing.T, status int, cause string) {
	t.Helper()
	if r.Status != status || r.header.Get("Content-Type") != api.ContentTypeProblem ||
		!strings.Contains(r.Type+" "+r.Detail, cause) {
		t.Errorf("actual %d %.500s, expected a %d that contains %q", r.Status, r.body, status, cause)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
