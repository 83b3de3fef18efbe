package client

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

// testTimeout elapses only in a failing test.
const testTimeout = 30 * time.Second

// fakeNode sends scripted responses, including ones that a real node never sends.
type fakeNode struct {
	*httptest.Server
	mu      sync.Mutex
	batches [][]Request
}

// decisionHandler responds to the decision requests of one HTTP request.
type decisionHandler func(w http.ResponseWriter, r *http.Request, requests []Request)

func newFakeNode(t *testing.T, decide decisionHandler) *fakeNode {
	node := &fakeNode{}
	node.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The client gave up.
		}
		var batch api.BatchRequest
		switch r.URL.Path {
		case api.PathConsume:
			batch.Requests = make([]Request, 1)
			err = json.Unmarshal(body, &batch.Requests[0])
		case api.PathConsumeBatch:
			err = json.Unmarshal(body, &batch)
		}
		if err != nil {
			t.Errorf("the client sent %q: %v", body, err)
		}
		if r.URL.Path != api.PathHealth {
			node.mu.Lock()
			node.batches = append(node.batches, batch.Requests)
			node.mu.Unlock()
		}
		decide(w, r, batch.Requests)
	}))
	t.Cleanup(node.Close)
	return node
}

func (n *fakeNode) received() [][]Request {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.batches)
}

// decideEach returns a handler that decides requests one by one.
func decideEach(decide func(Request) api.Decision) decisionHandler {
	return func(w http.ResponseWriter, r *http.Request, requests []Request) {
		var response api.BatchResponse
		for _, request := range requests {
			response.Decisions = append(response.Decisions, decide(request))
		}
		if r.URL.Path == api.PathConsume {
			respondWith(response.Decisions[0])(w, r, nil)
			return
		}
		_ = json.MarshalWrite(w, response)
	}
}

// respondWith returns a handler that sends the same response to every HTTP request.
func respondWith(d api.Decision) decisionHandler {
	return func(w http.ResponseWriter, _ *http.Request, _ []Request) {
		w.WriteHeader(d.Status)
		if d.Type != "" {
			_ = json.MarshalWrite(w, d.Problem())
		} else {
			_ = json.MarshalWrite(w, d.Verdict)
		}
	}
}

// newPass echoes the cost, so that a caller can distinguish its own verdict from another's.
func newPass(request Request) api.Decision {
	return api.Decision{
		Status:  200,
		Verdict: Verdict{Outcome: api.OutcomePass, Allowed: true, RemainingUnits: request.CostUnits},
	}
}

func newDenial(retryAfterMs int64) api.Decision {
	return api.Decision{
		Status:  429,
		Verdict: Verdict{Outcome: api.OutcomeFail, Limit: "base", RetryAfterMs: retryAfterMs},
	}
}

func newRejection(status int, problemType string) api.Decision {
	return api.Decision{Status: status, Cause: api.Cause{Type: problemType, Detail: "detail of " + problemType}}
}

func newOutage(problemType string, mayHaveCharged bool) api.Decision {
	d := newRejection(503, problemType)
	d.Outcome, d.MayHaveCharged = api.OutcomeError, &mayHaveCharged
	return d
}

func blockUntilCanceled(_ http.ResponseWriter, r *http.Request, _ []Request) { <-r.Context().Done() }

func abortConnection(http.ResponseWriter, *http.Request, []Request) { panic(http.ErrAbortHandler) }

// newTestClient never times out unless config says so.
func newTestClient(t *testing.T, config Config, nodes ...*fakeNode) *Client {
	t.Helper()
	for _, node := range nodes {
		config.Endpoints = append(config.Endpoints, node.URL)
	}
	config.Token, config.Logger = "secret\n", slog.New(slog.DiscardHandler)
	if config.Timeout == 0 {
		config.Timeout = testTimeout
	}
	if config.AttemptTimeout == 0 {
		config.AttemptTimeout = testTimeout
	}
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func newRequest(units int64) Request { return Request{TenantID: "acme", CostUnits: units} }
