package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/quorumgate/quorumgate/api"
)

// The types of settlements and balances.
type (
	// SettleRequest gives the real cost of a request that passed with Reserve.
	SettleRequest = api.SettleRequest
	// Settlement is how a reservation was closed.
	Settlement = api.Settlement
	// Usage is one caller's balance for each of its limits.
	Usage = api.Usage
	// LimitUsage is the balance of one limit.
	LimitUsage = api.LimitUsage
)

// ProblemNotReserved is the [Problem].Type of a settlement that has no open reservation.
const ProblemNotReserved = api.ProblemNotReserved

// Reservation is a PASS whose cost was an estimate.
type Reservation struct {
	Verdict
	// RequestID lets another process call [Client.Settle].
	RequestID string

	client                *Client
	tenantID, principalID string
}

// Reserve is [Client.Consume] for an estimated cost, and has the same errors.
// The estimate stays charged unless the reservation is settled within the
// policy's reservation window.
func (c *Client) Reserve(ctx context.Context, request Request) (reservation Reservation, err error) {
	request.Reserve, request.RequestID = true, cmp.Or(request.RequestID, NewRequestID())
	reservation = Reservation{
		RequestID:   request.RequestID,
		client:      c,
		tenantID:    request.TenantID,
		principalID: request.PrincipalID,
	}
	reservation.Verdict, err = c.Consume(ctx, request)
	return reservation, err
}

// Settle is [Client.Settle] for this reservation.
func (r *Reservation) Settle(ctx context.Context, costUnits int64) (Settlement, error) {
	return r.client.Settle(
		ctx,
		SettleRequest{TenantID: r.tenantID, PrincipalID: r.principalID, RequestID: r.RequestID, CostUnits: costUnits},
	)
}

// Settle refunds what a reservation did not need, or charges its excess. It takes
// effect once, however often it is repeated.
func (c *Client) Settle(ctx context.Context, request SettleRequest) (Settlement, error) {
	return invokeJSON[Settlement](ctx, c, http.MethodPost, api.PathSettle, request)
}

// Caller is whose balances [Client.Usage] shows. Without a PrincipalID it is the
// tenant's anonymous callers. The last two select the buckets of limits per API
// key and per session.
type Caller struct{ TenantID, PrincipalID, APIKeyID, SessionID string }

// Usage returns a caller's balances after every earlier decision, and spends nothing.
func (c *Client) Usage(ctx context.Context, caller Caller) (Usage, error) {
	return invoke[Usage](ctx, c, http.MethodGet, appendQuery(api.PathUsage, map[string]string{
		"tenant_id":    caller.TenantID,
		"principal_id": caller.PrincipalID,
		"api_key_id":   caller.APIKeyID,
		"session_id":   caller.SessionID,
	}), nil)
}

// appendQuery adds the non-empty parameters to path.
func appendQuery(path string, parameters map[string]string) string {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return path + "?" + query.Encode()
}
