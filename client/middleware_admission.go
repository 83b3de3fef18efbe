package client

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// admission is a request that the middleware has admitted.
type admission struct {
	// Reservation has only its Verdict unless the request reserved.
	Reservation
	actualUnits atomic.Pointer[int64]
}

type admissionKey struct{}

// VerdictFrom returns the PASS with which [Client.Middleware] admitted a request.
func VerdictFrom(ctx context.Context) (Verdict, bool) {
	if admitted, ok := ctx.Value(admissionKey{}).(*admission); ok {
		return admitted.Verdict, true
	}
	return Verdict{}, false
}

// ReportCost tells [Client.Middleware] the real cost of a request that it admitted
// with Reserve. The last report counts, and without any the estimate stays charged.
func ReportCost(ctx context.Context, costUnits int64) {
	if admitted, ok := ctx.Value(admissionKey{}).(*admission); ok {
		admitted.actualUnits.Store(&costUnits)
	}
}

func (c *Client) admitRequest(ctx context.Context, request Request) (admitted *admission, err error) {
	if admitted = new(admission); request.Reserve {
		admitted.Reservation, err = c.Reserve(ctx, request)
	} else {
		admitted.Verdict, err = c.Consume(ctx, request)
	}
	return admitted, err
}

// waitForDelay waits for the verdict's DelayMs. A reservation that is canceled meanwhile is settled at
// zero.
func (a *admission) waitForDelay(ctx context.Context) error {
	if a.DelayMs == 0 {
		return nil
	}
	select {
	case <-time.After(api.MillisToDuration(a.DelayMs)):
		return nil
	case <-ctx.Done():
		// After a replay, the first copy of the request may be running.
		if !a.Replayed {
			a.actualUnits.Store(new(int64))
		}
		return &UnavailableError{RequestID: a.RequestID, MayHaveCharged: true, Err: ctx.Err()}
	}
}

// settleReportedCost ignores the cancellation of ctx, because an end client that disconnects still pays
// for the work done.
func (a *admission) settleReportedCost(ctx context.Context) {
	if realUnits := a.actualUnits.Load(); realUnits != nil {
		if _, err := a.Settle(context.WithoutCancel(ctx), *realUnits); err != nil {
			a.client.logger.ErrorContext(
				ctx,
				"a reservation may be left at its estimate",
				"request_id",
				a.RequestID,
				"error",
				err,
			)
		}
	}
}
