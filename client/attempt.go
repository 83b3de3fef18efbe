package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

const (
	maxResponseBytes = 64 << 20
	// The backoff after each node has failed once starts at minBackoff and doubles up to maxBackoff.
	minBackoff = 25 * time.Millisecond
	maxBackoff = 500 * time.Millisecond
)

// httpRequest is one HTTP request, which may be sent to several nodes in turn.
type httpRequest struct {
	method, path string
	body         []byte
	// idempotencyKey is set for an admin write.
	idempotencyKey string
}

// httpResponse is a node's complete response.
type httpResponse struct {
	status    int
	body      []byte
	leaderURL string
}

// responseBuffers holds response bodies, which are valid only until they are parsed.
var responseBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// attemptFailure describes an attempt that returned no result.
type attemptFailure struct {
	err error
	// mayHaveApplied is set if the attempt may have taken effect.
	mayHaveApplied bool
	// retryable is set if another node, or a later attempt, may succeed.
	retryable bool
	// clientError is set if the request is invalid, as opposed to the cluster being unavailable.
	clientError bool
}

// classifyProblem converts a problem that a node reported to an attemptFailure.
func classifyProblem(problem Problem) *attemptFailure {
	failure := &attemptFailure{err: &ProblemError{problem}}
	switch {
	case problem.Status == http.StatusRequestTimeout:
		failure.retryable = true
	case problem.Status < http.StatusInternalServerError:
		failure.clientError = true
	default:
		failure.mayHaveApplied = problem.MayHaveCharged == nil || *problem.MayHaveCharged
		// These three conditions are the same on every node, so a retry would only add load.
		failure.retryable = problem.Type != ProblemOverloaded && problem.Type != ProblemNoRoom &&
			problem.Type != ProblemNoPolicy
	}
	return failure
}

// newInvalidResponseFailure describes a response that did not come from a node, such as a proxy's error
// page.
func newInvalidResponseFailure(status int) *attemptFailure {
	return &attemptFailure{
		err:            fmt.Errorf("the response (HTTP status %d) is not a valid quorumgate response", status),
		mayHaveApplied: true,
		retryable:      true,
	}
}

// parseFailure parses an error response.
func (r httpResponse) parseFailure() *attemptFailure {
	var problem Problem
	if json.Unmarshal(r.body, &problem) != nil || problem.Type == "" || problem.Status != r.status ||
		r.status < http.StatusBadRequest {
		return newInvalidResponseFailure(r.status)
	}
	return classifyProblem(problem)
}

// roundTrip sends a request to one node. It follows no redirect and uses no proxy.
func (c *Client) roundTrip(
	ctx context.Context,
	node int,
	message httpRequest,
	body *bytes.Buffer,
) (httpResponse, *attemptFailure) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	wrapNetworkError := func(err error) *attemptFailure {
		return &attemptFailure{
			err:            fmt.Errorf("%s: %w", c.nodes.urls[node], err),
			mayHaveApplied: connected.Load(),
			retryable:      true,
		}
	}
	request, err := http.NewRequestWithContext(
		ctx,
		message.method,
		c.nodes.urls[node]+message.path,
		bytes.NewReader(message.body),
	)
	if err != nil {
		return httpResponse{}, &attemptFailure{err: newBadInputError(err.Error()), clientError: true}
	}
	request.Header.Set("Authorization", c.authorization)
	if message.idempotencyKey != "" {
		// In lower case net/http does not recognize it, and so never resends the request
		// itself, which would hide from the caller that an attempt may have taken effect.
		request.Header[strings.ToLower(api.HeaderIdempotencyKey)] = []string{message.idempotencyKey}
	}
	if message.body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return httpResponse{}, wrapNetworkError(err)
	}
	defer response.Body.Close()
	if _, err := body.ReadFrom(io.LimitReader(response.Body, maxResponseBytes+1)); err != nil {
		return httpResponse{}, wrapNetworkError(err)
	}
	if body.Len() > maxResponseBytes {
		return httpResponse{}, wrapNetworkError(
			fmt.Errorf("the response exceeds the limit of %d MiB", maxResponseBytes>>20),
		)
	}
	return httpResponse{response.StatusCode, body.Bytes(), response.Header.Get(api.HeaderLeader)}, nil
}

func (c *Client) isHealthy(node int) bool {
	ctx, cancel := context.WithTimeout(c.lifetime, probeInterval)
	defer cancel()
	response, failure := c.roundTrip(
		ctx,
		node,
		httpRequest{method: http.MethodGet, path: api.PathHealth},
		new(bytes.Buffer),
	)
	return failure == nil && response.status == http.StatusOK
}

// retrier sends one request to the nodes in turn, with backoff.
type retrier struct {
	client *Client
	// attemptTimeout bounds the next attempt.
	attemptTimeout time.Duration
	failureCount   int
	// certificateFailures counts the failures that were certificate verification errors.
	certificateFailures int
	backoff             time.Duration
}

var errAttemptTimeout = errors.New("the node did not respond in time")

// sendAttempt sends a request to the selected node, and passes the response to parseResponse, which
// returns a failure if it holds no result. parseResponse must not retain the body.
func (r *retrier) sendAttempt(
	ctx context.Context,
	request httpRequest,
	parseResponse func(httpResponse) *attemptFailure,
) *attemptFailure {
	nodes := r.client.nodes
	node := nodes.selectNode()
	attemptCtx, cancel := context.WithTimeoutCause(ctx, r.attemptTimeout, errAttemptTimeout)
	defer cancel()
	body := responseBuffers.Get().(*bytes.Buffer)
	defer responseBuffers.Put(body)
	body.Reset()
	response, failure := r.client.roundTrip(attemptCtx, node, request, body)
	if failure == nil {
		failure = parseResponse(response)
	}
	if failure == nil || !failure.retryable {
		nodes.recordSuccess(node, response.leaderURL)
		return failure
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return failure // The caller canceled, so the node is not marked as failed.
	}
	nodes.recordFailure(node)
	r.failureCount++
	if attemptCtx.Err() != nil {
		r.attemptTimeout *= 2
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](failure.err); ok {
		r.certificateFailures++
		// Waiting does not help when no node's certificate is trusted.
		failure.retryable = r.certificateFailures < r.failureCount || r.failureCount < len(nodes.urls)
	}
	return failure
}

// waitForRetry backs off after each round of all nodes, and reports whether to retry.
func (r *retrier) waitForRetry(ctx context.Context) bool {
	if r.failureCount%len(r.client.nodes.urls) == 0 {
		r.backoff = min(max(2*r.backoff, minBackoff), maxBackoff)
		select {
		case <-time.After(r.backoff/2 + rand.N(r.backoff/2)):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// attemptHistory summarizes the failed attempts of one call.
type attemptHistory struct {
	mayHaveApplied bool
	last           *attemptFailure
}

func (h *attemptHistory) addFailure(failure *attemptFailure) {
	h.mayHaveApplied = h.mayHaveApplied || failure.mayHaveApplied
	// A timeout is less informative than an earlier failure, so it does not replace one.
	if h.last == nil || (!errors.Is(failure.err, errAttemptTimeout) && !errors.Is(failure.err, errTimeout)) {
		h.last = failure
	}
}

// buildError returns the call's error. interruption is why the call stopped early, or nil if the last
// failure was not retryable.
func (h *attemptHistory) buildError(requestID string, interruption error) error {
	cause := interruption
	switch {
	case h.last == nil:
	case interruption == nil && h.last.clientError && !h.mayHaveApplied:
		return h.last.err
	case interruption == nil || errors.Is(h.last.err, interruption):
		cause = h.last.err
	default:
		cause = fmt.Errorf("%w (%w)", h.last.err, interruption)
	}
	return &UnavailableError{RequestID: requestID, MayHaveCharged: h.mayHaveApplied, Err: cause}
}
