package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

func TestFailsOverWithTheSameID(t *testing.T) {
	for name, fault := range map[string]decisionHandler{
		"hangs":       blockUntilCanceled,
		"disconnects": abortConnection,
		"no quorum":   respondWith(newOutage(ProblemNoQuorum, true)),
		"stray 200":   func(w http.ResponseWriter, _ *http.Request, _ []Request) { _, _ = io.WriteString(w, "{}") },
		"stray 429": func(w http.ResponseWriter, _ *http.Request, _ []Request) {
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bad := newFakeNode(t, fault)
			good := newFakeNode(t, decideEach(newPass))
			c := newTestClient(t, Config{AttemptTimeout: 200 * time.Millisecond}, bad, good)
			if verdict, err := c.Consume(t.Context(), newRequest(7)); err != nil || verdict.RemainingUnits != 7 {
				t.Fatalf("actual %+v, %v", verdict, err)
			}
			id := good.received()[0][0].RequestID
			for _, batch := range append(bad.received(), good.received()...) {
				if id == "" || batch[0].RequestID != id {
					t.Errorf("attempts carried the ids %q and %q", id, batch[0].RequestID)
				}
			}
		})
	}
}

func TestErrorsDescribeTheOutcome(t *testing.T) {
	neverFits := respondWith(newRejection(422, ProblemNeverFits))
	unauthenticated := respondWith(newRejection(401, ProblemUnauthenticated))
	overloaded := respondWith(newOutage(ProblemOverloaded, false))
	tableFull := respondWith(newOutage(ProblemNoRoom, false))
	noQuorum := respondWith(newOutage(ProblemNoQuorum, true))
	uncharged := respondWith(newOutage(ProblemNotReady, false))
	for name, test := range map[string]struct {
		first, second               decisionHandler
		problem                     string
		unavailable, mayHaveCharged bool
		attempts                    int
	}{
		"rejection":                {neverFits, nil, ProblemNeverFits, false, false, 1},
		"overload":                 {overloaded, nil, ProblemOverloaded, true, false, 1},
		"table full":               {tableFull, nil, ProblemNoRoom, true, false, 1},
		"uncharged then rejection": {uncharged, unauthenticated, ProblemUnauthenticated, false, false, 2},
		"unknown then rejection":   {abortConnection, neverFits, ProblemNeverFits, true, true, 2},
		"unknown then uncharged":   {noQuorum, overloaded, ProblemOverloaded, true, true, 2},
	} {
		calls := map[string]func(*Client) error{
			"consume": func(c *Client) error { _, err := c.Consume(t.Context(), newRequest(1)); return err },
			"batch": func(c *Client) error {
				return c.ConsumeBatch(t.Context(), []Request{newRequest(1), newRequest(2)})[1].Err
			},
			"admin": func(c *Client) error { _, err := c.ApplyPolicy(t.Context(), []byte("{}")); return err },
		}
		for kind, call := range calls {
			t.Run(name+"/"+kind, func(t *testing.T) {
				first, second := newFakeNode(t, test.first), newFakeNode(t, test.second)
				err := call(newTestClient(t, Config{}, first, second))
				problem, _ := errors.AsType[*ProblemError](err)
				_, unavailable := errors.AsType[*UnavailableError](err)
				if problem == nil || problem.Type != test.problem || unavailable != test.unavailable ||
					MayHaveCharged(err) != test.mayHaveCharged {
					t.Errorf("actual %#v: %v", err, err)
				}
				if actual := len(first.received()) + len(second.received()); actual != test.attempts {
					t.Errorf("%d attempts, expected %d", actual, test.attempts)
				}
			})
		}
	}
}

func TestDenialIsItsOwnType(t *testing.T) {
	c := newTestClient(t, Config{}, newFakeNode(t, respondWith(newDenial(1500))))
	verdict, err := c.Consume(t.Context(), newRequest(1))
	denied, ok := errors.AsType[*DeniedError](err)
	if !ok || denied.RetryAfter() != 1500*time.Millisecond || verdict != denied.Verdict || MayHaveCharged(err) {
		t.Errorf("actual %+v, %v", verdict, err)
	}
}

func TestRetriesBackOffAndEndAtTheTimeout(t *testing.T) {
	node := newFakeNode(t, respondWith(newOutage(ProblemNoQuorum, false)))
	c := newTestClient(t, Config{Timeout: 400 * time.Millisecond}, node)
	_, err := c.Consume(t.Context(), newRequest(1))
	if unavailable, ok := errors.AsType[*UnavailableError](
		err,
	); !ok || unavailable.RequestID == "" ||
		!errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("actual %v", err)
	}
	waitUntil(t, "the sender stops", func() bool { _, senders := c.batcher.countLoad(); return senders == 0 })
	// The shortest pauses are 12, 25, 50, 100 and 200 ms.
	if attempts := len(node.received()); attempts > 6 {
		t.Errorf("%d attempts in 400 ms", attempts)
	}
}

func TestUntrustedNodeFailsAtOnceAndUncharged(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := newTestClient(t, Config{Endpoints: []string{server.URL}}).Consume(t.Context(), newRequest(1))
	if _, ok := errors.AsType[*tls.CertificateVerificationError](
		err,
	); !ok || MayHaveCharged(err) ||
		errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("actual %v", err)
	}
}

func reportLeader(leader *fakeNode) decisionHandler {
	return func(w http.ResponseWriter, r *http.Request, requests []Request) {
		w.Header().Set(api.HeaderLeader, leader.URL+"/")
		decideEach(newPass)(w, r, requests)
	}
}

func consumeTimes(t *testing.T, c *Client, times int) {
	t.Helper()
	for range times {
		if _, err := c.Consume(t.Context(), newRequest(1)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFollowsTheLeaderOnlyAmongItsEndpoints(t *testing.T) {
	leader := newFakeNode(t, decideEach(newPass))
	follower := newFakeNode(t, reportLeader(leader))
	redirector := newFakeNode(t, func(w http.ResponseWriter, r *http.Request, _ []Request) {
		http.Redirect(w, r, leader.URL+r.URL.Path, http.StatusTemporaryRedirect)
	})
	consumeTimes(t, newTestClient(t, Config{}, redirector, follower), 3)
	if len(leader.received()) != 0 {
		t.Fatal("the token went to a node that is not configured")
	}
	consumeTimes(t, newTestClient(t, Config{}, follower, leader), 3)
	if actual := len(leader.received()); actual != 2 {
		t.Errorf("the leader actual %d calls of 3, expected all but the first", actual)
	}
}

func TestAvoidsUnreachableLeader(t *testing.T) {
	var healed atomic.Bool
	leader := newFakeNode(t, func(w http.ResponseWriter, r *http.Request, requests []Request) {
		if !healed.Load() {
			abortConnection(w, r, requests)
		}
		decideEach(newPass)(w, r, requests)
	})
	c := newTestClient(t, Config{}, leader, newFakeNode(t, reportLeader(leader)))
	consumeTimes(t, c, 5)
	if actual := len(leader.received()); actual != 1 {
		t.Errorf("%d calls were tried on the unreachable leader, expected 1", actual)
	}
	healed.Store(true)
	waitUntil(t, "calls return to the leader", func() bool {
		consumeTimes(t, c, 1)
		return len(leader.received()) > 1
	})
}

func TestUncertainWriteIsRepeatedOnAnotherNode(t *testing.T) {
	second := newFakeNode(t, decideEach(newPass))
	c := newTestClient(t, Config{}, newFakeNode(t, abortConnection), second)
	_, err := invoke[struct{}](t.Context(), c, http.MethodPost, "/v1/things", []byte("{}"))
	if err != nil || len(second.received()) != 1 {
		t.Errorf("error %v after %d repeats, expected success after 1", err, len(second.received()))
	}
}

func TestCloseEndsCalls(t *testing.T) {
	node := newFakeNode(t, blockUntilCanceled)
	c := newTestClient(t, Config{}, node)
	inFlight := consumeAsync(t.Context(), c, newRequest(1))
	waitUntil(t, "the call arrives", func() bool { return len(node.received()) == 1 })
	c.Close()
	if err := (<-inFlight).Err; !errors.Is(err, ErrClosed) || !MayHaveCharged(err) {
		t.Errorf("in flight: %v", err)
	}
	_, consumeErr := c.Consume(t.Context(), newRequest(1))
	_, adminErr := c.Status(t.Context())
	for _, err := range []error{consumeErr, adminErr} {
		if !errors.Is(err, ErrClosed) || MayHaveCharged(err) {
			t.Errorf("afterwards: %v", err)
		}
	}
}

func TestNewRejectsInvalidConfig(t *testing.T) {
	one := func(endpoint string) Config { return Config{Endpoints: []string{endpoint}, Token: "t"} }
	for expected, config := range map[string]Config{
		"no Endpoints":       {Token: "t"},
		"Token is empty":     {Token: "\n"},
		"printable":          {Token: "a\r\nb"},
		"idempotency window": {Token: "t", Timeout: time.Minute},
		"https://HOST:PORT":  one("node.example:7410"),
		"in the clear":       one("http://node.example:7410"),
		"user:xxxxx@":        one("https://user:password@node.example"),
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected an error with %q", err, expected)
		}
	}
}
