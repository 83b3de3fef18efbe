package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// ErrClosed is the cause of calls that [Client.Close] interrupts or that start after it.
var ErrClosed = errors.New("the client is closed")

// errTimeout reports that Config.Timeout elapsed, as opposed to the caller's deadline.
var errTimeout error = timeoutError{}

type timeoutError struct{}

func (timeoutError) Error() string { return "the call timed out" }
func (timeoutError) Unwrap() error { return context.DeadlineExceeded }

// DeniedError is the verdict FAIL: a limit denied the request, and nothing was
// charged. It is the only error that should become a 429.
type DeniedError struct {
	Verdict Verdict
}

func (e *DeniedError) Error() string {
	return fmt.Sprintf("denied by limit %q: retry in %s", e.Verdict.Limit, e.RetryAfter())
}

// RetryAfter is the wait after which the same cost, under a new request id,
// passes unless others have spent meanwhile.
func (e *DeniedError) RetryAfter() time.Duration {
	return api.MillisToDuration(e.Verdict.RetryAfterMs)
}

// ProblemError is a rejection with its cause, such as invalid input, an unknown token or a cost above a
// limit's capacity. A 503 is wrapped in an [UnavailableError].
type ProblemError struct {
	Problem
}

func (e *ProblemError) Error() string {
	return cmp.Or(e.Detail, e.Title, fmt.Sprintf("HTTP status %d", e.Status))
}

func newBadInputError(detail string) *ProblemError {
	return &ProblemError{Problem{
		Status: http.StatusBadRequest,
		Cause:  api.Cause{Type: ProblemBadInput, Title: "Bad input", Detail: detail},
	}}
}

// UnavailableError is the outcome ERROR: the call ended without the cluster's
// decision, through an outage, overload, a timeout or its context.
type UnavailableError struct {
	// RequestID is the id that was sent, and is empty for an admin call.
	RequestID string
	// MayHaveCharged is true if any attempt may have taken effect. To learn the outcome, repeat the
	// request with RequestID within the idempotency window.
	MayHaveCharged bool
	// Err is the last cause: a [*ProblemError], a network error, the context's
	// error or [ErrClosed].
	Err error
}

func (e *UnavailableError) Error() string {
	switch {
	case !e.MayHaveCharged:
		return fmt.Sprintf("the rate limiter is unavailable: %v", e.Err)
	case e.RequestID == "":
		return fmt.Sprintf("the change may or may not have been made: %v", e.Err)
	default:
		return fmt.Sprintf("request %q may or may not have been charged: %v", e.RequestID, e.Err)
	}
}

func (e *UnavailableError) Unwrap() error { return e.Err }

// MayHaveCharged reports whether a call that returned err may still have been charged or, for an admin
// call, applied. It covers every attempt: the last one can be rejected after an earlier one got no
// response.
func MayHaveCharged(err error) bool {
	unavailable, ok := errors.AsType[*UnavailableError](err)
	return ok && unavailable.MayHaveCharged
}
