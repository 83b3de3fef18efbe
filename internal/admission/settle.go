package admission

import (
	"context"
	"time"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
)

// SettleReservation closes the reservation with request's TenantID, PrincipalID and
// RequestID at the actual cost request.CostUnits, which may be zero. The caller must have
// validated the identifiers. A settlement is never shed, because it can increase a charge.
func (c *Controller) SettleReservation(ctx context.Context, token APIToken, request Request) (*fsm.Result, error) {
	startTime, outcome := time.Now(), Outcome{Err: ErrInvalidSettledCost}
	if request.CostUnits >= 0 && request.CostUnits <= bucket.MaxUnits {
		outcome = c.submitCommand(ctx, token, fsm.Settle, &request)
	}
	if outcome.Err != nil {
		if outcome.Err.Code == CodeIDReused {
			outcome.Err = NewError(CodeIDReused, "the reservation has been settled at another cost_units")
		}
		c.recordOutcomes([]Decision{{Request: request, Outcome: outcome}}, time.Since(startTime))
	}
	return outcome.unpack()
}

// FetchBalances returns a Result with the balances of the caller in request, and charges
// nothing. The caller must have validated the identifiers.
func (c *Controller) FetchBalances(ctx context.Context, token APIToken, request Request) (*fsm.Result, error) {
	outcome := c.submitCommand(ctx, token, fsm.Peek, &request)
	if outcome.isUnavailable() {
		// A read cannot have charged.
		return nil, NewError(outcome.Err.Code, "%s", outcome.Err.Message)
	}
	return outcome.unpack()
}

// submitCommand proposes a single command of a kind that bypasses rules and load shedding.
func (c *Controller) submitCommand(ctx context.Context, token APIToken, kind fsm.RequestKind, r *Request) Outcome {
	var builder commandBuilder
	var isTokenValid bool
	builder.copyRequestFields(r)
	submitted, err := c.options.Cluster.Submit(c.computeDeadline(ctx), func(view *fsm.View) fsm.Proposal {
		proposal := fsm.NewProposal(view, 1)
		builder.command.Kind, isTokenValid = kind, token.IsValidIn(view)
		if !isTokenValid {
			// A Peek changes nothing, and confirms that the View without the token is the latest.
			builder.command.Kind, proposal.RequiresLatestView = fsm.Peek, true
		}
		proposal.AddRequest(&builder.command)
		return proposal
	})
	if err != nil {
		return Outcome{Err: ConvertClusterError(err)}
	}
	var decision Decision
	switch result := &submitted.Results[0]; {
	case !isTokenValid:
		decision.Err = ErrInvalidToken
	case result.Status == fsm.Settled, result.Status == fsm.Done:
		decision.Result = result
	case result.Status == fsm.NotReserved:
		decision.Err = NewError(CodeNotReserved, "no reservation is open for this tenant, principal and request_id: "+
			"it did not pass with reserve, was settled earlier, or has expired")
	default:
		decision.setOutcome(result, submitted.Resent)
	}
	return decision.Outcome
}
