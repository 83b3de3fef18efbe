package cli_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/reconcile"
)

func TestEvidenceFindsExactlyTheRequestsThatBypassTheGateInNginx(t *testing.T) {
	t.Parallel()
	cluster := gatewaytest.StartCluster(t, gatewaytest.Nginx, `version: 1
tiers: [{name: free, limits: [{name: base, capacity: 5, refill: 1/24h}]}]
routes: [{name: chat, match: {path: /v1/chat}, tenant: public, cost: 1}]
`)
	backend := gatewaytest.StartBackend(t)
	gateway := gatewaytest.Start(
		t,
		gatewaytest.Nginx,
		gatewaytest.Options{Cluster: cluster, Backend: backend.Address, Extra: `
		location /bypass/ { auth_request off; proxy_pass http://127.0.0.1:8000; }
		location /closed { return 404; }`},
	)
	countLogLines := func() int {
		text, _ := os.ReadFile(gateway.AccessLog)
		return bytes.Count(text, []byte("\n"))
	}
	sentCount, statuses := 0, map[int]uint64{}
	sendRequest := func(path string) {
		response, err := http.Get(gateway.URL + path)
		requireNoError(t, err)
		requireNoError(t, response.Body.Close())
		sentCount++
		statuses[response.StatusCode]++
		waitUntil(t, "the request is logged", func() bool { return countLogLines() >= sentCount })
	}
	sendRequest("/closed")
	for statuses[http.StatusTooManyRequests] == 0 && sentCount < 100 {
		sendRequest("/v1/chat")
	}
	admitted := uint64(len(backend.Requests()))
	requireSuccess(t, cluster.Dir(), "evidence", "reconcile", gateway.AccessLog)

	var expected, actual []string
	for i := range 3 {
		sendRequest(fmt.Sprint("/bypass/", i))
		expected = append(expected, fmt.Sprintf("%s GET 127.0.0.1/bypass/%d 200", reconcile.NoDecision, i))
		sendRequest("/v1/chat")
	}
	output, err := (&evidenceFixture{cluster: cluster}).newCommand(t, "reconcile", "--json", gateway.AccessLog).Output()
	if err == nil {
		t.Error("a finding does not fail the command")
	}
	var report struct {
		Findings []reconcile.Finding `json:"findings"`
		Summary  reconcile.Summary   `json:"summary"`
	}
	requireNoError(t, json.Unmarshal(output, &report))
	for _, finding := range report.Findings {
		actual = append(actual, finding.Kind+" "+finding.Request)
	}
	if s := report.Summary; !slices.Equal(actual, expected) || admitted == 0 || s.Admitted != admitted ||
		s.RejectedAfterFail < statuses[http.StatusTooManyRequests] ||
		s.RejectedWithoutDecision == 0 {
		t.Errorf("after the statuses %v: %s", statuses, output)
	}
	requireSuccess(t, cluster.Dir(), "evidence", "reconcile", gateway.AccessLog, "--ignore-path", "/bypass/*")
}
