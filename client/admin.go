package client

import (
	"context"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

// adminAttemptTimeout exceeds a node's default deadline, so that the node can report the cause of an
// outage.
const adminAttemptTimeout = 2500 * time.Millisecond

// Status describes the cluster as one node sees it. It needs no quorum, and takes
// a token of any role.
func (c *Client) Status(ctx context.Context) (Status, error) {
	status, err := invoke[Status](ctx, c, http.MethodGet, api.PathStatus, nil)
	// A node that reports no leader may be partitioned, so try another.
	if err == nil && status.Leader == "" && len(c.nodes.urls) > 1 {
		c.nodes.recordFailure(c.nodes.selectNode())
		if second, err := invoke[Status](
			ctx,
			c,
			http.MethodGet,
			api.PathStatus,
			nil,
		); err == nil &&
			second.Leader != "" {
			return second, nil
		}
	}
	return status, err
}

// StatusWithDigests is Status with each node's StateDigest, for which the node
// reads all its tables. It needs an admin token.
func (c *Client) StatusWithDigests(ctx context.Context) (Status, error) {
	return invoke[Status](ctx, c, http.MethodGet, api.PathStatus+"?digest=true", nil)
}

// Policy returns the policy in force. It needs an admin token.
func (c *Client) Policy(ctx context.Context) (Policy, error) {
	return invoke[Policy](ctx, c, http.MethodGet, api.PathPolicy, nil)
}

// ApplyPolicy puts a signed policy in force. It needs an admin token.
func (c *Client) ApplyPolicy(ctx context.Context, envelope []byte) (Policy, error) {
	return invoke[Policy](ctx, c, http.MethodPut, api.PathPolicy, envelope)
}

// invokeJSON is invoke with a body to encode.
func invokeJSON[Out, In any](ctx context.Context, c *Client, method, path string, in In) (Out, error) {
	body, err := json.Marshal(in)
	if err != nil {
		var none Out
		return none, newBadInputError(err.Error())
	}
	return invoke[Out](ctx, c, method, path, body)
}

// invoke makes any call except a decision, fails over between nodes, and decodes the response; a 204
// leaves Out zero. Every write is safe to retry: a settlement has its request id, and any other write has
// an idempotency key.
func invoke[Out any](ctx context.Context, c *Client, method, path string, body []byte) (Out, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	var out, none Out
	request := httpRequest{method: method, path: path, body: body}
	if method != http.MethodGet && path != api.PathSettle {
		request.idempotencyKey = chooseIdempotencyKey(ctx)
		if strings.ContainsFunc(request.idempotencyKey, unicode.IsControl) {
			return none, newBadInputError("the idempotency key contains a control character")
		}
	}
	read := func(response httpResponse) *attemptFailure {
		out = none
		switch {
		case response.status < http.StatusOK || response.status >= http.StatusMultipleChoices:
			return response.parseFailure()
		case response.status != http.StatusNoContent && json.Unmarshal(response.body, &out) != nil:
			return newInvalidResponseFailure(response.status)
		}
		return nil
	}
	var history attemptHistory
	retries := retrier{client: c, attemptTimeout: max(c.attemptTimeout, min(adminAttemptTimeout, c.timeout/2))}
	for more := ctx.Err() == nil; more; more = retries.waitForRetry(ctx) {
		failure := retries.sendAttempt(ctx, request, read)
		if failure == nil {
			return out, nil
		}
		failure.mayHaveApplied = failure.mayHaveApplied && method != http.MethodGet
		history.addFailure(failure)
		if !failure.retryable {
			return none, history.buildError("", nil)
		}
	}
	return none, history.buildError("", getInterruptionCause(ctx))
}
