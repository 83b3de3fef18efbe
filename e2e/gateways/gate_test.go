package gateways_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
)

// TestCallsOfOtherGateways covers gate calls that the four shipped configurations never send.
func TestCallsOfOtherGateways(t *testing.T) {
	s := deployment{
		cluster: gatewaytest.StartCluster(t, gatewaytest.Envoy, testPolicy),
		Gateway: new(gatewaytest.Gateway),
	}
	u := s.newUser(t)
	token, err := s.cluster.Directory().ReadGatewayToken()
	u.requireNoError(err)
	ca, err := s.cluster.Directory().ReadCAPool()
	u.requireNoError(err)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca}}
	defer transport.CloseIdleConnections()

	const (
		cheap     = "X-Forwarded-Method: GET\nX-Forwarded-Host: 127.0.0.1\nX-Forwarded-Uri: /cheap"
		preflight = "Origin: https://example.com\nAccess-Control-Request-Method: POST"
	)
	key, bearer := "\nX-Api-Key: "+u.key.Secret, "Authorization: Bearer "+token
	formatConsume := func(id, rest string) string {
		return fmt.Sprintf(`{"tenant_id":"acme","principal_id":%q,"request_id":%q,"route":"chat",%s}`,
			u.key.PrincipalID, id, rest)
	}
	var spent int64
	for i, call := range []struct {
		name, method, target, headers, body string
		status                              int
		units                               int64
	}{
		{"the path overrides the headers", "POST", "/v1/gate/v1/chat/completions", cheap + key, "", 200, chatUnits},
		{"a query is no appended path", "GET", "/v1/gate?/v1/chat/completions", cheap + key, "", 200, 1},
		{"any method", "PROPFIND", "/v1/gate/", key, "", 200, 1},
		{"an exempt preflight", "OPTIONS", "/v1/gate/v1/private", preflight, "", 200, 0},
		{"a preflight with a body", "OPTIONS", "/v1/gate/v1/private", preflight, "{}", 401, 0},
		{"an Upgrade header", "GET", "/v1/gate", cheap + key + "\nConnection: Upgrade\nUpgrade: h2c", "", 400, 0},
		{"a WebSocket key", "GET", "/v1/gate", cheap + key + "\nSec-WebSocket-Key: AAAA", "", 400, 0},
		{"a WebSocket over HTTP/2", "GET", "/v1/gate", cheap + key + "\nSec-WebSocket-Version: 13", "", 400, 0},
		{"a tunnel", "GET", "/v1/gate", strings.Replace(cheap, "GET", "CONNECT", 1) + key, "", 400, 0},
		{"a preflight with an upgrade", "OPTIONS", "/v1/gate/a", preflight + "\nUpgrade: websocket", "", 400, 0},
		{"no forwarded headers", "GET", "/v1/gate", key, "", 500, 0},
		{"two forwarded URIs", "GET", "/v1/gate", cheap + "\nX-Forwarded-Uri: /v1/huge" + key, "", 500, 0},
		{"an unknown encoding", "POST", "/v1/gate/v1/chat/completions", "Content-Encoding: br" + key, "{}", 415, 0},
		{"a trusted id", "GET", "/v1/gate/a", "X-Request-Id: r" + key, "", 200, 1},
		{"its retry", "GET", "/v1/gate/a", "X-Request-Id: r" + key, "", 200, 0},
		{"its reuse", "GET", "/v1/gate/b", "X-Request-Id: r" + key, "", 500, 0},
		{"a body as JSON", "POST", "/v1/consume", bearer,
			formatConsume("1", `"body":{"max_tokens":50,"max_tokens":1}`), 200, 50 + 8},
		{"the same as a string", "POST", "/v1/consume", bearer,
			formatConsume("1", `"body":"{\"max_tokens\":50,\"max_tokens\":1}"`), 200, 0},
		{"another body", "POST", "/v1/consume", bearer, formatConsume("1", `"body":{"max_tokens":51}`), 422, 0},
		{"an empty body", "POST", "/v1/consume", bearer, formatConsume("2", `"body":""`), 200, chatUnits},
		{"an unreadable body", "POST", "/v1/consume", bearer, formatConsume("3", `"body":[]`), 400, 0},
		{"a body and a cost", "POST", "/v1/consume", bearer, formatConsume("3", `"body":{},"cost_units":1`), 400, 0},
	} {
		nodes := s.cluster.Nodes()
		request, err := http.NewRequestWithContext(t.Context(), call.method, nodes[i%len(nodes)].URL+call.target,
			strings.NewReader(call.body))
		u.requireNoError(err)
		request.Host = "127.0.0.1"
		request.Header.Set(api.HeaderToken, token)
		for line := range strings.Lines(strings.TrimSpace(call.headers)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			request.Header.Add(name, value)
		}
		response, err := transport.RoundTrip(request)
		u.requireNoError(err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		u.requireNoError(err)
		before := spent
		if spent = u.fetchSpentUnits(); response.StatusCode != call.status || spent-before != call.units {
			t.Errorf("%s: status %d, %d units: %s", call.name, response.StatusCode, spent-before, body)
		}
		if call.target != api.PathConsume &&
			(response.Header.Get(api.HeaderLeader) != "" || call.status == http.StatusOK && len(body) > 0) {
			t.Errorf("%s: headers %v, body %s", call.name, response.Header, body)
		}
	}
}
