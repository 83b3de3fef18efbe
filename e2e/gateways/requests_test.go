package gateways_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
	"github.com/quorumgate/quorumgate/examples/backend"
)

func (s deployment) testRequestIsChargedOnce(t *testing.T) {
	s.expectBackendRequests(t, 2)
	u := s.newUser(t)
	u.requireNoError(u.sendChat(0))
	u.expectSpentUnits(chatUnits)
	actual := s.lastBackendRequest()
	if actual.Header.Get(api.HeaderToken) != "" || actual.Header.Get(api.HeaderRequestID) == "" ||
		!strings.Contains(actual.Body, `"Hi"`) {
		t.Errorf("the backend got %+v", actual)
	}
	// This is above what the gateways buffer or accept by default.
	large := []byte(strings.Repeat("x", 3<<20))
	u.requireNoError(u.sdk.Post(t.Context(), "files", large, nil))
	u.expectSpentUnits(chatUnits + 1)
	if actual := len(s.lastBackendRequest().Body); actual != len(large) {
		t.Errorf("the backend got %d bytes of %d", actual, len(large))
	}
}

// newClientOptions gives a request the source address, user agent and forwarding headers of client i.
func newClientOptions(t *testing.T, i int) []option.RequestOption {
	dialer := new(net.Dialer)
	if runtime.GOOS == "linux" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(1+i))}
	}
	transport := &http.Transport{DialContext: dialer.DialContext}
	t.Cleanup(transport.CloseIdleConnections)
	forgedAddress := fmt.Sprintf("198.51.100.%d", i)
	return []option.RequestOption{
		option.WithHTTPClient(&http.Client{Transport: transport}),
		option.WithHeader("User-Agent", "agent/"+strconv.Itoa(i)),
		option.WithHeader("X-Forwarded-For", forgedAddress),
		option.WithHeader("X-Real-Ip", forgedAddress),
	}
}

func (s deployment) testDenial(t *testing.T) {
	const allowedCount = capacityUnits / chatUnits
	s.expectBackendRequests(t, 2*allowedCount)
	u := s.newUser(t)
	// Unknown keys are anonymous, and share one allowance.
	for _, key := range []func(int) string{func(int) string { return u.key.Secret }, strconv.Itoa} {
		for i := range allowedCount {
			u.requireNoError(u.sendChat(0, append(newClientOptions(t, i), option.WithAPIKey(key(i)))...))
		}
		err := u.sendChat(0, append(newClientOptions(t, allowedCount), option.WithAPIKey(key(allowedCount)))...)
		rejection := u.expectRejection(err, http.StatusTooManyRequests, "rate_limit_exceeded")
		h := rejection.header
		seconds, _ := strconv.Atoi(h.Get("Retry-After"))
		ms, _ := strconv.Atoi(h.Get("Retry-After-Ms"))
		if ms <= 0 || seconds != (ms+999)/1000 || h.Get("X-Should-Retry") != "false" ||
			h.Get(api.HeaderRequestID) == "" ||
			!strings.HasPrefix(h.Get("RateLimit"), `"base";r=0;`) ||
			h.Get(api.HeaderLeader) != "" ||
			h.Get("Content-Type") != "application/json" {
			t.Errorf("headers: %v", h)
		}
		if rejection.errorType != "rate_limit_error" ||
			!strings.Contains(rejection.message, "is 100, and 0 of 1000 units remain") {
			t.Errorf("the SDK shows %+v", rejection)
		}
	}
}

func (s deployment) testSDKRetriesShortDenial(t *testing.T) {
	s.expectBackendRequests(t, 2)
	u := s.newUser(t)
	u.requireNoError(u.sendPost("paced"))
	u.requireNoError(u.sendPost("paced", option.WithMaxRetries(1)))
	u.expectSpentUnits(2)
}

func (s deployment) testOtherRejections(t *testing.T) {
	s.expectBackendRequests(t, 0)
	u := s.newUser(t)
	u.expectRejection(u.sendPost("huge"), http.StatusUnprocessableEntity, "cost_never_fits")
	rejection := u.expectRejection(u.sendPost("private", option.WithAPIKey("unknown")), http.StatusUnauthorized,
		"request_rejected")
	if challenge := rejection.header.Get("WWW-Authenticate"); challenge != "Bearer" {
		t.Errorf("the challenge is %q", challenge)
	}
	// The gateway's policy fragment requires identity on paths that match no route.
	u.expectRejection(u.sendPost("other", option.WithAPIKey("sk-wrong")), http.StatusUnauthorized, "request_rejected")
	u.expectSpentUnits(0)
}

func (s deployment) testForgedRequestID(t *testing.T) {
	u := s.newUser(t)
	id := "chosen"
	for range 3 {
		u.requireNoError(
			u.sendChat(0, option.WithHeader("X-Request-Id", id), option.WithHeader(api.HeaderRequestID, id)),
		)
		used := s.lastBackendRequest().Header.Get(api.HeaderRequestID)
		if used == id {
			t.Errorf("the backend got the end client's id %q", id)
		}
		id = used // A replayed PASS would be free, so forge the id of the last one.
	}
	u.expectSpentUnits(3 * chatUnits)
}

func (s deployment) testForgedIdentity(t *testing.T) {
	u, other := s.newUser(t), s.newUser(t)
	forged := []option.RequestOption{
		option.WithHeader("X-User", other.key.PrincipalID),
		option.WithHeader("X-Forwarded-User", other.key.PrincipalID),
		option.WithHeader(api.HeaderToken, "forged"),
	}
	u.requireNoError(u.sendChat(0, forged...))
	u.expectRejection(u.sendPost("private", append(forged, option.WithAPIKey(other.key.ID))...),
		http.StatusUnauthorized, "request_rejected")
	u.expectSpentUnits(chatUnits)
	other.expectSpentUnits(0)
}

// The forged headers name routes that cost 1 unit, so the total charge shows whether one was used.
func (s deployment) testForgedForwardedHeaders(t *testing.T) {
	u := s.newUser(t)
	for _, forged := range [][2]string{
		{api.HeaderForwardedURI, "/cheap"}, {api.HeaderForwardedMethod, "GET"},
		{api.HeaderForwardedHost, "other.example"},
	} {
		u.requireNoError(u.sendChat(0, option.WithHeader(forged[0], forged[1])))
		if host := s.lastBackendRequest().Header.Get(api.HeaderForwardedHost); host == "other.example" {
			t.Error("the backend received a different host than the one that was priced")
		}
	}
	u.requireNoError(
		u.sendChat(0, option.WithHeader(api.HeaderForwardedMethod, "OPTIONS"),
			option.WithHeader("Origin", "https://other.example"),
			option.WithHeader("Access-Control-Request-Method", "POST")),
	)
	for _, target := range []string{
		"/v1//chat/completions", "/v1/x/../chat/completions", "/v1/%63hat/completions", "/v1/chat/completions?/cheap",
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+target, strings.NewReader("{}"))
		u.requireNoError(err)
		request.Header.Set("X-Api-Key", u.key.Secret)
		response, err := http.DefaultTransport.RoundTrip(request)
		u.requireNoError(err)
		response.Body.Close()
	}
	u.expectSpentUnits(8 * chatUnits)
}

func (s deployment) testCostFromBody(t *testing.T) { s.newUser(t).expectCostFromBody() }

func (s deployment) testCostFromApplication(t *testing.T) {
	u := s.newUser(t)
	server := httptest.NewServer(
		backend.Limit(s.cluster.Client(), "chat", func(r *http.Request) (string, string, bool) {
			return tenant, u.key.PrincipalID, r.Header.Get("Authorization") == "Bearer "+u.key.Secret
		}, s.backend),
	)
	defer server.Close()
	file := map[gatewaytest.Kind]string{
		gatewaytest.Nginx: "nginx/application.conf", gatewaytest.Caddy: "caddy/application.caddy",
	}[s.kind]
	s = s.withNewGateway(t,
		gatewaytest.Options{Application: server.Listener.Addr().String(), Extra: gatewaytest.ReadFile(t, file)})
	u.sdk = openai.NewClient(append(u.sdk.Options, option.WithBaseURL(s.URL+"/v1/"))...)
	u.expectCostFromBody()
}

// pricedRequestCount is the number of requests in expectCostFromBody that pass.
const pricedRequestCount = 3

func (u *user) expectCostFromBody() {
	u.deployment.expectBackendRequests(u.t, pricedRequestCount)
	for range 2 {
		u.requireNoError(u.sendChat(300, option.WithHeader("X-Request-Id", "chosen")))
	}
	const bytesPerToken = 4
	unitsPerRequest := 300 + int64(len(u.deployment.lastBackendRequest().Body)+bytesPerToken-1)/bytesPerToken
	u.expectRejection(u.sendChat(500), http.StatusTooManyRequests, "rate_limit_exceeded")
	u.expectRejection(u.sendChat(capacityUnits), http.StatusUnprocessableEntity, "cost_never_fits")
	u.expectRejection(u.sdk.Post(u.t.Context(), "chat/completions", []byte(`{"max_tokens":`), nil),
		http.StatusBadRequest, "request_rejected")
	u.requireNoError(u.sendPost("other"))
	u.expectSpentUnits(2*unitsPerRequest + 1)
}
