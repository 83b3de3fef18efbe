package client

import (
	"context"
	"errors"
	"net/http"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/api/sdkerror"
)

// Middleware returns net/http middleware that calls the next handler only on PASS.
//
// describe returns the caller and the cost. It must use an identity that the server has verified, and
// should leave RequestID empty: an end client that chooses its id can replay a PASS for free. To reject a
// request, it returns a [*Rejection].
//
// A PASS waits for its DelayMs. With Reserve, the handler gives the real cost to
// [ReportCost], and the request is settled in the background after it returns.
// [Client.Close] waits for those settlements.
//
// The response to a denial is 429 with Retry-After and Retry-After-Ms; to a cost above a limit's capacity,
// 422; to a Body that cannot be priced, 400 or 413; to an outage, 503; and to any other error, 500. The
// body is an error that the OpenAI and Anthropic SDKs display, and X-Request-Id and Request-Id hold the
// request id.
func (c *Client) Middleware(describe func(*http.Request) (Request, error)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			request, err := describe(r)
			if request.RequestID == "" {
				request.RequestID = NewRequestID()
			}
			var admitted *admission
			if err == nil {
				admitted, err = c.admitRequest(r.Context(), request)
			}
			if err != nil {
				c.writeRejection(w, r, request.RequestID, err)
				return
			}
			if request.Reserve {
				defer c.settlements.runSettlement(func() { admitted.settleReportedCost(r.Context()) })
			}
			if err := admitted.waitForDelay(r.Context()); err != nil {
				c.writeRejection(w, r, request.RequestID, err)
				return
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), admissionKey{}, admitted)))
		})
	}
}

// Rejection is an error with which a describe function sets the response to the end client, such as a 401
// for an unknown key. Nothing is charged.
type Rejection struct {
	// Status is from 400 to 599; anything else is sent as 500.
	Status  int
	Message string
}

func (r *Rejection) Error() string { return r.Message }

func (c *Client) writeRejection(w http.ResponseWriter, r *http.Request, requestID string, err error) {
	sdkerror.SetRequestID(w.Header(), requestID)
	c.buildErrorResponse(r, requestID, err).Write(w)
}

func (c *Client) buildErrorResponse(r *http.Request, requestID string, err error) sdkerror.Response {
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		return sdkerror.NewRateLimited(sdkerror.Denial{RetryAfterMs: denied.Verdict.RetryAfterMs})
	}
	if rejection, ok := errors.AsType[*Rejection](err); ok && rejection.Status >= 400 && rejection.Status <= 599 {
		return sdkerror.NewRejected(rejection.Status, rejection.Message)
	}
	if problem, ok := errors.AsType[*ProblemError](err); ok {
		switch problem.Type {
		case ProblemNeverFits:
			return sdkerror.NewCostExceedsCapacity(problem.CostUnits, problem.CapacityUnits)
		case api.ProblemUnpriceable, ProblemTooLarge:
			return sdkerror.NewRejected(problem.Status, problem.Detail)
		}
	}
	// The cause may name nodes, so it goes to the log and not to the end client.
	if r.Context().Err() == nil {
		c.logger.ErrorContext(r.Context(), "request rejected without a rate-limit decision",
			"request_id", requestID, "error", err)
	}
	if _, ok := errors.AsType[*UnavailableError](err); ok {
		return sdkerror.Unavailable
	}
	return sdkerror.InternalError
}
