package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

var errQueueFull = fmt.Errorf("the client's queue is full: %d calls are waiting", maxQueuedCalls)

// Consume asks whether a request may go ahead, and charges it if so. The error is
//
//   - nil for PASS;
//   - a [*DeniedError] for FAIL, and the verdict is returned too;
//   - a [*ProblemError] when the request or the token is at fault;
//   - a [*UnavailableError] when no decision came.
func (c *Client) Consume(ctx context.Context, request Request) (Verdict, error) {
	call := newCall(&request)
	switch {
	case call.finished:
	case ctx.Err() != nil:
		call.abort(ctx.Err())
	case !c.batcher.enqueueCall(call):
		call.abort(errQueueFull)
	case ctx.Done() == nil:
		<-call.done
	default:
		select {
		case <-call.done:
		case <-ctx.Done():
			call.abort(ctx.Err())
		}
	}
	return call.result.Verdict, call.result.Err
}

// ConsumeBatch decides requests independently and returns a result for each, in
// the same order. They are decided in that order too, except that one which has
// to be retried comes after those which do not. The timeout covers them all.
//
// Concurrent calls of Consume are batched anyway; this is for a caller that
// holds many requests at once.
func (c *Client) ConsumeBatch(ctx context.Context, requests []Request) []Result {
	deadline := time.Now().Add(c.timeout)
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	calls := make([]*call, len(requests))
	for i, request := range requests {
		calls[i] = newCall(&request)
		calls[i].deadline = deadline
	}
	for rest := calls; len(rest) > 0; {
		n := countBatchableCalls(rest)
		c.decideCalls(ctx, slices.Clone(rest[:n]))
		rest = rest[n:]
	}
	results := make([]Result, len(calls))
	for i, call := range calls {
		results[i] = call.result
	}
	return results
}

// decideCalls sends calls as one batch until each is finished. It overwrites the slice.
func (c *Client) decideCalls(ctx context.Context, calls []*call) {
	retries := retrier{client: c, attemptTimeout: c.attemptTimeout}
	for more := ctx.Err() == nil; more; more = retries.waitForRetry(ctx) {
		now := time.Now()
		calls = slices.DeleteFunc(calls, func(c *call) bool { return !c.startAttempt(now) })
		if len(calls) == 0 {
			return
		}
		// Calls are in order of arrival, so the last has the latest deadline.
		retries.attemptTimeout = min(retries.attemptTimeout, calls[len(calls)-1].deadline.Sub(now))
		var decisions []api.Decision
		failure := retries.sendAttempt(
			ctx,
			buildConsumeRequest(calls),
			func(response httpResponse) (failure *attemptFailure) {
				decisions, failure = parseDecisions(response, len(calls))
				return failure
			},
		)
		if decisions == nil && len(calls) > 1 && isContentError(failure) {
			c.bisectBatch(ctx, calls)
			return
		}
		if calls = distributeResults(calls, decisions, failure); len(calls) == 0 {
			return
		}
	}
	for _, call := range calls {
		call.abort(getInterruptionCause(ctx))
	}
}

// bisectBatch splits a rejected batch, to isolate the invalid request.
func (c *Client) bisectBatch(ctx context.Context, calls []*call) {
	for _, call := range calls {
		call.clearInFlight()
	}
	c.decideCalls(ctx, calls[:len(calls)/2])
	c.decideCalls(ctx, calls[len(calls)/2:])
}

func isContentError(failure *attemptFailure) bool {
	problem, ok := errors.AsType[*ProblemError](failure.err)
	return ok && (problem.Status == http.StatusBadRequest || problem.Status == http.StatusRequestEntityTooLarge)
}

// getInterruptionCause returns why ctx ended. errors.Is matches the result with ctx.Err unless the client
// was closed.
func getInterruptionCause(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, ErrClosed) || errors.Is(cause, errTimeout) {
		return cause
	}
	return ctx.Err()
}

// distributeResults gives each call its decision, or batchFailure if decisions is nil. It returns the
// calls to retry.
func distributeResults(calls []*call, decisions []api.Decision, batchFailure *attemptFailure) []*call {
	retries := calls[:0]
	for i, call := range calls {
		failure := batchFailure
		if decisions != nil {
			if failure = classifyDecision(&decisions[i]); failure == nil {
				call.setVerdict(decisions[i].Verdict)
				continue
			}
		}
		call.recordFailure(failure)
		if failure.retryable {
			retries = append(retries, call)
		}
	}
	return retries
}

func buildConsumeRequest(calls []*call) httpRequest {
	if len(calls) == 1 {
		return httpRequest{method: http.MethodPost, path: api.PathConsume, body: calls[0].body}
	}
	const opening, closing = `{"requests":[`, `]}`
	size := len(opening) + len(closing)
	for _, call := range calls {
		size += len(call.body) + 1
	}
	body := append(make([]byte, 0, size), opening...)
	for _, call := range calls {
		body = append(append(body, call.body...), ',')
	}
	return httpRequest{
		method: http.MethodPost,
		path:   api.PathConsumeBatch,
		body:   append(body[:len(body)-1], closing...),
	}
}

// parseDecisions returns the count decisions in a response, or nil and the failure of the whole request.
// It returns both if one of the decisions is retryable.
func parseDecisions(response httpResponse, count int) ([]api.Decision, *attemptFailure) {
	batch := api.BatchResponse{Decisions: make([]api.Decision, count)}
	var err error
	switch {
	case count == 1 && (response.status == http.StatusOK || response.status == http.StatusTooManyRequests):
		batch.Decisions[0].Status = response.status
		err = json.Unmarshal(response.body, &batch.Decisions[0].Verdict)
	case response.status == http.StatusOK:
		err = json.Unmarshal(response.body, &batch)
	default:
		return nil, response.parseFailure()
	}
	if err != nil || len(batch.Decisions) != count {
		return nil, newInvalidResponseFailure(response.status)
	}
	for i := range batch.Decisions {
		if failure := classifyDecision(&batch.Decisions[i]); failure != nil && failure.retryable {
			return batch.Decisions, failure
		}
	}
	return batch.Decisions, nil
}

// classifyDecision returns nil for a verdict. Status, outcome and allowed must agree, so that a 200 or 429
// from something other than a node is not taken as a verdict.
func classifyDecision(d *api.Decision) *attemptFailure {
	switch {
	case d.Status == http.StatusOK && d.Outcome == api.OutcomePass && d.Allowed,
		d.Status == http.StatusTooManyRequests && d.Outcome == api.OutcomeFail && !d.Allowed:
		return nil
	case d.Status >= http.StatusBadRequest && d.Type != "":
		return classifyProblem(d.Problem())
	default:
		return newInvalidResponseFailure(d.Status)
	}
}
