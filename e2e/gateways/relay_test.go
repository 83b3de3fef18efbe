package gateways_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/option"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
)

var browserOrigin = option.WithHeader("Origin", "https://app.example.com")

// testRetryIsChargedOnce makes the gateway retry a call that has already charged: the
// leaky_bucket delay of the second request (5 s) exceeds the timeout of one call (4 s).
func (s deployment) testRetryIsChargedOnce(t *testing.T) {
	s.expectBackendRequests(t, 2)
	u := s.newUser(t)
	u.requireNoError(u.sendPost("queued"))
	u.requireNoError(u.sendPost("queued"))
	u.expectSpentUnits(2)
}

func (s deployment) testProtocolUpgrades(t *testing.T) {
	u := s.newUser(t)
	prefix := "GET /v1/responses HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Api-Key: " + u.key.Secret + "\r\n"
	expectedStatus := http.StatusBadRequest
	if s.kind == gatewaytest.Envoy {
		expectedStatus = http.StatusForbidden
	}
	for _, headers := range []string{
		"Connection: Upgrade\r\nUpgrade: websocket\r\n",
		"connection: keep-alive, UPGRADE\r\nupgrade: WebSocket\r\n",
	} {
		handshake := prefix + headers + "Sec-WebSocket-Version: 13\r\n" +
			"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
		if status := s.sendRawRequest(t, handshake); status != expectedStatus {
			t.Errorf("%q: status %d, expected %d", headers, status, expectedStatus)
		}
	}
	u.expectSpentUnits(0)

	// Some HTTP clients offer h2c with every request, and must be served without it.
	h2cOffer := "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n"
	if status := s.sendRawRequest(t, prefix+h2cOffer); status != http.StatusOK {
		t.Errorf("h2c offer: status %d, expected 200", status)
	}
	// A backend may accept a handshake that lacks the Sec-WebSocket headers.
	s.sendRawRequest(t, prefix+"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	for _, request := range s.backend.Requests() {
		if protocol := request.Header.Get("Upgrade"); protocol != "" {
			t.Errorf("the backend received Upgrade: %s", protocol)
		}
	}
}

func (s deployment) testCredentialHeaders(t *testing.T) {
	u, other := s.newUser(t), s.newUser(t)
	noBearer := option.WithHeaderDel("Authorization")
	names := []string{"X-Api-Key", "Api-Key", "X-Goog-Api-Key"}
	for _, name := range names {
		u.requireNoError(u.sendPost("private", noBearer, option.WithHeader(name, u.key.Secret)))
	}
	err := u.sendChat(0, noBearer,
		option.WithHeaderAdd("X-Api-Key", u.key.Secret), option.WithHeaderAdd("X-Api-Key", other.key.Secret))
	u.expectRejection(err, http.StatusBadRequest, "request_rejected")
	u.expectSpentUnits(int64(len(names)))
}

func (s deployment) testResponseHeaders(t *testing.T) {
	u := s.newUser(t)
	forgedID := option.WithHeader("X-Request-Id", "chosen")
	rejection := u.expectRejection(u.sendPost("huge", browserOrigin, forgedID), http.StatusUnprocessableEntity,
		"cost_never_fits")
	assertCORSHeaders(t, rejection.header)
	assertRequestIDHeaders(t, rejection.header, rejection.header.Get(api.HeaderRequestID))

	var response *http.Response
	u.requireNoError(u.sendPost("other", browserOrigin, forgedID, option.WithResponseInto(&response)))
	if origin := response.Header.Get("Access-Control-Allow-Origin"); origin != "" {
		t.Errorf("the gateway added Access-Control-Allow-Origin: %s to the backend's response", origin)
	}
	if s.kind != gatewaytest.Traefik { // forwardAuth cannot add a header to the backend's response.
		assertRequestIDHeaders(t, response.Header, s.lastBackendRequest().Header.Get(api.HeaderRequestID))
	}

	ownID := option.WithHeader(gatewaytest.HeaderBackendRequestID, "backend-id")
	u.requireNoError(u.sendPost("other", ownID, option.WithResponseInto(&response)))
	assertRequestIDHeaders(t, response.Header, "backend-id")
}

func assertRequestIDHeaders(t *testing.T, header http.Header, expectedID string) {
	t.Helper()
	for _, name := range []string{"X-Request-Id", "Request-Id"} {
		if actual := header.Values(name); expectedID == "" || !slices.Equal(actual, []string{expectedID}) {
			t.Errorf("%s is %q, expected %q", name, actual, expectedID)
		}
	}
}

func assertCORSHeaders(t *testing.T, header http.Header) {
	t.Helper()
	if actual := header.Values("Access-Control-Allow-Origin"); !slices.Equal(actual, []string{"*"}) {
		t.Errorf("Access-Control-Allow-Origin is %q, expected *", actual)
	}
	exposed := strings.Split(strings.ReplaceAll(header.Get("Access-Control-Expose-Headers"), " ", ""), ",")
	for _, name := range []string{
		"Retry-After", "Retry-After-Ms", "X-Should-Retry", "RateLimit", "RateLimit-Policy",
		"X-Request-Id", "Request-Id",
	} {
		if !slices.Contains(exposed, name) {
			t.Errorf("Access-Control-Expose-Headers is %q, and lacks %s", exposed, name)
		}
	}
}

// testTraefikBodyLimit checks that an oversized body gets 413, not forwardAuth's 401.
func (s deployment) testTraefikBodyLimit(t *testing.T) {
	const maxBodyBytes = 4_999_999
	u := s.newUser(t)
	u.requireNoError(u.sdk.Post(t.Context(), "files", make([]byte, maxBodyBytes), nil))
	for _, length := range []string{"5000000", "05000000", "10000000"} {
		request := "POST /v1/files HTTP/1.1\r\nHost: 127.0.0.1\r\nExpect: 100-continue\r\nContent-Length: " + length
		if status := s.sendRawRequest(t, request+"\r\n\r\n"); status != http.StatusRequestEntityTooLarge {
			t.Errorf("Content-Length %s: status %d, expected 413", length, status)
		}
	}
	u.expectSpentUnits(1)
}
