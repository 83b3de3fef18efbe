package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// delayPolicy delays each further request to /slow by a day, and to /paced by a second.
const delayPolicy = `version: 1
tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000, refill: 1/366d}
      - {name: slow, algorithm: leaky_bucket, routes: [slow], capacity: 300, refill: 1/1d}
      - {name: paced, algorithm: leaky_bucket, routes: [paced], capacity: 10, refill: 1/1s}
routes:
  - {name: slow, match: {path: /slow}, cost: 1}
  - {name: paced, match: {path: /paced}, cost: 1}
`

// startWithFileLimit starts one node whose open file limit is fileLimit.
func startWithFileLimit(t *testing.T, fileLimit int, policy string, settings ...string) (*cluster, *localcluster.Node) {
	t.Helper()
	c := connectToCluster(t, clustertest.Start(t, localcluster.Options{
		NodeCount: 1, Policy: []byte(policy), ServeFlags: settings,
		CommandPrefix: func(string) []string {
			return []string{"/bin/sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, fileLimit), "sh"}
		},
	}))
	return c, c.Node("n1")
}

func (c *cluster) addAPIKey(t *testing.T, tenantID, principalID string) (secret string) {
	t.Helper()
	secret = "sk-" + tenantID + "-" + principalID
	c.callAsAdmin(t, c.Node("n1"), "PUT /v1/keys", fmt.Sprintf(
		`{"keys":[{"id":"%s-%s","tenant_id":%[1]q,"principal_id":%[2]q,"secret_sha256":%q}]}`,
		tenantID, principalID, client.SecretSHA256(secret))).expectStatus(t, 200)
	return secret
}

// sendToGate calls the gate in the background, and sends the status, or 0 for no response, on statuses.
func (c *cluster) sendToGate(ctx context.Context, t *testing.T, path, secret string, statuses chan<- int) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Node("n1").URL+api.PathGate+path, nil)
	requireNoError(t, err)
	request.Header.Set(api.HeaderToken, c.gatewayToken)
	request.Header.Set("Authorization", "Bearer "+secret)
	go func() {
		response, err := c.httpClient.Do(request)
		if err != nil {
			statuses <- 0
			return
		}
		response.Body.Close()
		statuses <- response.StatusCode
	}()
}

func (c *cluster) fetchSpentUnits(t *testing.T, tenantID, principalID string) int64 {
	t.Helper()
	route := "GET /v1/usage?tenant_id=" + tenantID + "&principal_id=" + principalID
	base := decodeResponse[api.Usage](t, c.callAsAdmin(t, c.Node("n1"), route, "")).Limits[0]
	return base.CapacityUnits - base.RemainingUnits
}

func (c *cluster) waitUntilMetric(t *testing.T, sample string) {
	t.Helper()
	clustertest.WaitUntil(t, "the metrics have "+sample, func() bool {
		return strings.Contains(c.callAsAdmin(t, c.Node("n1"), "GET /metrics", "").body, "\nquorumgate_"+sample+"\n")
	})
}

func expectStatuses(t *testing.T, statuses <-chan int, count, expected int) {
	t.Helper()
	for i := range count {
		if actual := <-statuses; actual != expected {
			t.Fatalf("response %d of %d: expected status %d, actual %d", i+1, count, expected, actual)
		}
	}
}

func TestDelayedRequestsLeaveCapacityToOthers(t *testing.T) {
	t.Parallel()
	// 256 files allow 128 connections and 96 delayed requests, of which one principal gets 54.
	const floodCount, shareCount = 260, 54
	c, node := startWithFileLimit(t, 256, delayPolicy, longTimeoutFlags...)
	flooder, statuses := c.addAPIKey(t, "a", "flooder"), make(chan int, floodCount)
	otherSecrets := []string{c.addAPIKey(t, "a", "colleague"), c.addAPIKey(t, "b", "stranger"), "anonymous"}
	c.sendToGate(t.Context(), t, "/slow", flooder, statuses)
	expectStatuses(t, statuses, 1, 200)
	floodContext, cancelFlood := context.WithCancel(t.Context())
	defer cancelFlood()
	for range floodCount {
		c.sendToGate(floodContext, t, "/slow", flooder, statuses)
	}
	expectStatuses(t, statuses, floodCount-shareCount, 503)

	c.callAPI(t, node, "", "GET /readyz", "").expectStatus(t, 200)
	c.sendToGate(t.Context(), t, "/unpaced", flooder, statuses)
	for _, secret := range otherSecrets {
		c.sendToGate(t.Context(), t, "/slow", secret, statuses)
	}
	expectStatuses(t, statuses, 1+len(otherSecrets), 200)
	if actual := c.fetchSpentUnits(t, "a", "flooder"); actual != shareCount+2 {
		t.Errorf("expected a charge of %d, actual %d", shareCount+2, actual)
	}
	if log := node.ReadLogTail(100); !strings.Contains(log, `tenant=a cause="delayed request limit reached`) {
		t.Errorf("the rejections are not logged:\n%s", log)
	}

	// A delay that is canceled counts as an ERROR, and not also as a PASS.
	cancelFlood()
	c.waitUntilMetric(t, fmt.Sprintf(`decisions_total{outcome="ERROR"} %d`, floodCount))
	c.waitUntilMetric(t, `decisions_total{outcome="PASS"} 5`)
}

func TestIdleConnectionsDoNotExhaustFileDescriptors(t *testing.T) {
	t.Parallel()
	flags := append([]string{"--snapshot-bytes", "1KiB"}, longTimeoutFlags...)
	c, node := startWithFileLimit(t, 256, delayPolicy, flags...)
	for i := range 300 {
		connection, err := net.Dial("tcp", strings.TrimPrefix(node.URL, "http://"))
		requireNoError(t, err)
		defer connection.Close()
		requireNoError(t, connection.SetDeadline(time.Now().Add(clustertest.WaitTimeout)))
		_, err = io.WriteString(connection, "GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n")
		if err == nil {
			_, err = connection.Read(make([]byte, 1024))
		}
		if err != nil {
			t.Fatalf("connection %d: %v", i+1, err)
		}
	}
	for range 20 {
		c.consumeUnits(t, node, "idle", 1).expectStatus(t, 200)
	}
	requireNoError(t, node.Terminate())
}

func TestShutdownRespondsToEveryRequest(t *testing.T) {
	t.Parallel()
	lookupStarted, finishLookup := make(chan struct{}, 1), make(chan struct{})
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		lookupStarted <- struct{}{}
		select {
		case <-finishLookup:
		case <-t.Context().Done():
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"active":true,"sub":"partner"}`)
	}))
	t.Cleanup(provider.Close)
	policy := delayPolicy + fmt.Sprintf(`identity:
  - name: partners
    introspection: {url: %q, client_id: gate, client_secret_env: QUORUMGATE_INTROSPECTION_TEST}
    tenant: {value: partners}
`, provider.URL)
	c := connectToCluster(t, clustertest.Start(t, localcluster.Options{
		NodeCount: 1, Policy: []byte(policy),
		Env: func(string) []string {
			return []string{"QUORUMGATE_INTROSPECTION_TEST=secret", "QUORUMGATE_INTROSPECTION_TEST_URL=" + provider.URL}
		},
	}))
	node, secret := c.Node("n1"), c.addAPIKey(t, "a", "ann")
	// The last paced request waits for 4 s, which is twice the default deadline.
	const pacedCount = 5
	paced, slow, lookup := make(chan int, pacedCount), make(chan int, 2), make(chan int, 1)
	for range pacedCount {
		c.sendToGate(t.Context(), t, "/paced", secret, paced)
	}
	c.sendToGate(t.Context(), t, "/slow", secret, slow)
	expectStatuses(t, slow, 1, 200)
	c.sendToGate(t.Context(), t, "/slow", secret, slow)
	clustertest.WaitUntil(t, "all are charged", func() bool { return c.fetchSpentUnits(t, "a", "ann") == pacedCount+2 })
	c.sendToGate(t.Context(), t, "/other", "opaque-token", lookup)
	select {
	case <-lookupStarted:
	case status := <-lookup:
		t.Fatalf("status %d without a call to the identity provider", status)
	}

	exitError := make(chan error, 1)
	go func() { exitError <- node.Terminate() }()
	expectStatuses(t, slow, 1, 503)
	close(finishLookup)
	expectStatuses(t, lookup, 1, 200)
	expectStatuses(t, paced, pacedCount, 200)
	requireNoError(t, <-exitError)
}
