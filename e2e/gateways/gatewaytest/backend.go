package gatewaytest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Backend is a mock model server. It responds to every request with a chat completion.
type Backend struct {
	// Address is its host and port.
	Address string

	mu       sync.Mutex
	requests []RecordedRequest
}

// HeaderBackendRequestID is a request header whose value the backend returns as its own request id.
const HeaderBackendRequestID = "Test-Backend-Request-Id"

// RecordedRequest is a request that reached the backend.
type RecordedRequest struct {
	Header http.Header
	Body   string
}

// StartBackend starts a backend.
func StartBackend(t testing.TB) *Backend {
	b := new(Backend)
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.Address = server.Listener.Addr().String()
	return b
}

func (b *Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A truncated body is recorded unchanged.
	b.mu.Lock()
	b.requests = append(b.requests, RecordedRequest{r.Header, string(body)})
	b.mu.Unlock()
	if requestID := r.Header.Get(HeaderBackendRequestID); requestID != "" {
		w.Header().Set("X-Request-Id", requestID)
		w.Header().Set("Request-Id", requestID)
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w,
		`{"object":"chat.completion","choices":[{"message":{"role":"assistant","content":"Hello."}}]}`)
}

// Requests returns the requests received so far.
func (b *Backend) Requests() []RecordedRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}
