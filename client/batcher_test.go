package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

func (b *batcher) countLoad() (queued, senders int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue), len(b.senders)
}

func consumeAsync(ctx context.Context, c *Client, request Request) <-chan Result {
	result := make(chan Result, 1)
	go func() {
		verdict, err := c.Consume(ctx, request)
		result <- Result{verdict, err}
	}()
	return result
}

// busyClient's only sender is blocked by a first call until release, so the calls that a test queues
// meanwhile form one batch.
type busyClient struct {
	*Client
	t       *testing.T
	node    *fakeNode
	release func()
}

func newBusyClient(t *testing.T, decide decisionHandler) *busyClient {
	blocked := make(chan struct{})
	node := newFakeNode(t, func(w http.ResponseWriter, r *http.Request, requests []Request) {
		if requests[0].RequestID == "first" {
			<-blocked
			decideEach(newPass)(w, r, requests)
			return
		}
		decide(w, r, requests)
	})
	c := &busyClient{newTestClient(t, Config{MaxInFlight: 1}, node), t, node, sync.OnceFunc(func() { close(blocked) })}
	t.Cleanup(c.release)
	consumeAsync(t.Context(), c.Client, Request{TenantID: "acme", RequestID: "first", CostUnits: 1})
	waitUntil(t, "a lone call is sent by itself", func() bool { return len(node.received()) == 1 })
	return c
}

func (c *busyClient) queueCall(ctx context.Context, request Request) <-chan Result {
	before, _ := c.batcher.countLoad()
	result := consumeAsync(ctx, c.Client, request)
	waitUntil(c.t, "the call is queued", func() bool { queued, _ := c.batcher.countLoad(); return queued > before })
	return result
}

func expectOwnPass(t *testing.T, result Result, cost int64) {
	t.Helper()
	if result.Err != nil || result.Verdict.RemainingUnits != cost {
		t.Errorf("the call of cost %d actual %+v", cost, result)
	}
}

func TestWaitingCallsShareOneRequest(t *testing.T) {
	c := newBusyClient(t, decideEach(newPass))
	var results []<-chan Result
	for cost := range int64(50) {
		results = append(results, c.queueCall(t.Context(), newRequest(cost+1)))
	}
	c.release()
	for i, result := range results {
		expectOwnPass(t, <-result, int64(i+1))
	}
	if batches := c.node.received(); len(batches) != 2 || len(batches[1]) != 50 {
		t.Errorf("sent as %v", batches)
	}
}

func TestStallStartsSendersUpToMaxInFlight(t *testing.T) {
	node := newFakeNode(t, blockUntilCanceled)
	c := newTestClient(t, Config{}, node)
	for sent := 1; sent <= defaultMaxInFlight; sent++ {
		consumeAsync(t.Context(), c, newRequest(1))
		waitUntil(t, "a further call is sent", func() bool { return len(node.received()) == sent })
	}
	consumeAsync(t.Context(), c, newRequest(1))
	waitUntil(t, "the last call is queued", func() bool { queued, _ := c.batcher.countLoad(); return queued == 1 })
	c.batcher.mu.Lock()
	c.batcher.startSenderIfNeeded(time.Now().Add(time.Hour))
	c.batcher.mu.Unlock()
	if _, senders := c.batcher.countLoad(); senders != defaultMaxInFlight {
		t.Errorf("%d senders", senders)
	}
}

func TestCallsTimeOutWhileSenderIsBlocked(t *testing.T) {
	b := batcher{maxSenders: 1, timeout: 10 * time.Millisecond, sendBatch: func([]*call) { <-t.Context().Done() }}
	for range 3 { // The first is sent, and the others stay in the queue.
		c := newCall(&Request{TenantID: "acme", CostUnits: 1})
		b.enqueueCall(c)
		select {
		case <-c.done:
		case <-time.After(testTimeout):
			t.Fatal("the call outlived its timeout")
		}
		if !errors.Is(c.result.Err, context.DeadlineExceeded) || time.Now().Before(c.deadline) {
			t.Errorf("actual %v, %s before the deadline", c.result.Err, time.Until(c.deadline))
		}
	}
}

func TestCancellationAffectsOnlyItsCall(t *testing.T) {
	response := make(chan struct{})
	c := newBusyClient(t, func(w http.ResponseWriter, r *http.Request, requests []Request) {
		<-response
		decideEach(newPass)(w, r, requests)
	})
	earlyCtx, cancelEarly := context.WithCancel(t.Context())
	lateCtx, cancelLate := context.WithCancel(t.Context())
	early, late, uncanceled := c.queueCall(
		earlyCtx,
		newRequest(1),
	), c.queueCall(
		lateCtx,
		newRequest(2),
	), c.queueCall(
		t.Context(),
		newRequest(3),
	)

	cancelEarly()
	if err := (<-early).Err; !errors.Is(err, context.Canceled) || MayHaveCharged(err) {
		t.Errorf("cancelled while queued: %v", err)
	}
	c.release()
	waitUntil(t, "the batch arrives", func() bool { return len(c.node.received()) == 2 })
	cancelLate()
	if err := (<-late).Err; !errors.Is(err, context.Canceled) || !MayHaveCharged(err) {
		t.Errorf("cancelled in flight: %v", err)
	}
	close(response)
	expectOwnPass(t, <-uncanceled, 3)
	if batch := c.node.received()[1]; len(batch) != 2 || batch[0].CostUnits != 2 {
		t.Errorf("the call that was cancelled while queued was sent: %v", batch)
	}
}

func TestInvalidRequestDoesNotFailItsBatch(t *testing.T) {
	c := newBusyClient(t, func(w http.ResponseWriter, r *http.Request, requests []Request) {
		if slices.ContainsFunc(requests, func(r Request) bool { return r.CostUnits == 3 }) {
			respondWith(newRejection(413, ProblemTooLarge))(w, r, requests)
			return
		}
		decideEach(newPass)(w, r, requests)
	})
	results := map[int64]<-chan Result{}
	for cost := int64(1); cost <= 7; cost++ {
		results[cost] = c.queueCall(t.Context(), newRequest(cost))
	}
	c.release()
	for cost, result := range results {
		if actual := <-result; cost != 3 {
			expectOwnPass(t, actual, cost)
		} else if problem, ok := errors.AsType[*ProblemError](actual.Err); !ok || problem.Status != 413 ||
			MayHaveCharged(actual.Err) {
			t.Errorf("the request at fault actual %v", actual.Err)
		}
	}
}

func TestInvalidRequestsAreNotSent(t *testing.T) {
	node := newFakeNode(t, decideEach(newPass))
	c := newTestClient(t, Config{}, node)
	for _, request := range []Request{
		newRequest(0), newRequest(-1),
		{TenantID: "acme", Route: "chat", CostUnits: -1}, {TenantID: "\xff", CostUnits: 1},
	} {
		_, err := c.Consume(t.Context(), request)
		if problem, ok := errors.AsType[*ProblemError](err); !ok || problem.Type != ProblemBadInput {
			t.Errorf("%+v: actual %v", request, err)
		}
	}
	if _, err := c.Consume(
		t.Context(),
		Request{TenantID: "acme", Route: "chat"},
	); err != nil ||
		len(node.received()) != 1 {
		t.Errorf("a route alone: %v; sent: %v", err, node.received())
	}
}

func TestBatchRetriesOnlyWhatIsUndecided(t *testing.T) {
	first := newFakeNode(t, decideEach(func(r Request) api.Decision {
		return []api.Decision{
			newPass(r), newDenial(1), newOutage(ProblemNoQuorum, true), newOutage(ProblemOverloaded, false),
		}[r.CostUnits-1]
	}))
	second := newFakeNode(t, decideEach(newPass))
	requests := []Request{newRequest(1), newRequest(2), newRequest(3), newRequest(4), newRequest(0)}
	results := newTestClient(t, Config{}, first, second).ConsumeBatch(t.Context(), requests)
	expectOwnPass(t, results[0], 1)
	expectOwnPass(t, results[2], 3)
	_, denied := errors.AsType[*DeniedError](results[1].Err)
	_, shed := errors.AsType[*UnavailableError](results[3].Err)
	_, rejected := errors.AsType[*ProblemError](results[4].Err)
	if !denied || !shed || !rejected {
		t.Errorf("actual %+v", results)
	}
	if retried := second.received(); len(retried) != 1 || len(retried[0]) != 1 ||
		retried[0][0].RequestID != first.received()[0][2].RequestID {
		t.Errorf("sent again: %v", retried)
	}
	if requests[0].RequestID != "" {
		t.Error("the caller's requests were changed, so reusing them would replay")
	}
}

func TestLargeBatchesAreSplitByCountAndSize(t *testing.T) {
	node := newFakeNode(t, decideEach(newPass))
	var requests []Request
	for cost := range int64(api.MaxBatchRequests + 3) {
		requests = append(requests, newRequest(cost+1))
	}
	requests[api.MaxBatchRequests+1].Model = strings.Repeat("x", maxBatchBytes)
	for i, result := range newTestClient(t, Config{}, node).ConsumeBatch(t.Context(), requests) {
		expectOwnPass(t, result, int64(i+1))
	}
	var sizes []int
	for _, batch := range node.received() {
		sizes = append(sizes, len(batch))
	}
	if expected := []int{api.MaxBatchRequests, 1, 1, 1}; !slices.Equal(sizes, expected) {
		t.Errorf("sent in batches of %v, expected %v", sizes, expected)
	}
}

func FuzzParseDecisions(failure *testing.F) {
	failure.Add(200, `{"outcome":"PASS","allowed":true}`, true)
	failure.Add(429, `{"outcome":"PASS","allowed":true}`, true)
	failure.Add(200, `{"decisions":[{"status":429,"outcome":"FAIL"},{"status":503,"type":"x"}]}`, false)
	failure.Add(200, `{"decisions":null}`, false)
	failure.Fuzz(func(t *testing.T, status int, body string, single bool) {
		n := map[bool]int{true: 1, false: 2}[single]
		decisions, failure := parseDecisions(httpResponse{status: status, body: []byte(body)}, n)
		if (decisions == nil && failure == nil) || (decisions != nil && len(decisions) != n) {
			t.Fatalf("actual %v, %v", decisions, failure)
		}
		for _, d := range decisions {
			if classifyDecision(&d) == nil && d.Allowed && status != http.StatusOK {
				t.Fatalf("status %d admitted a request", status)
			}
		}
	})
}
