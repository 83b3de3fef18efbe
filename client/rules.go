package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// The types of the API for rules.
type (
	// Signals is what an edge or a gateway observed of a request.
	Signals = api.Signals
	// Rules is every rule in force.
	Rules = api.Rules
	// RestrictionChange is the result of adding, renewing or lifting a restriction.
	RestrictionChange = api.RestrictionChange
	// BackendReport is a backend's health at this moment.
	BackendReport = api.BackendReport
)

// Rules lists the policy's rules and the restrictions. It needs a viewer or admin token.
func (c *Client) Rules(ctx context.Context) (Rules, error) {
	return invoke[Rules](ctx, c, http.MethodGet, api.PathRules, nil)
}

// Restrict puts a rule, in YAML or JSON, in force for a time. It needs a detector
// or admin token. Sending the same rule again extends it and keeps its counters.
func (c *Client) Restrict(ctx context.Context, rule string, duration time.Duration) (RestrictionChange, error) {
	return invokeJSON[RestrictionChange](
		ctx,
		c,
		http.MethodPut,
		api.PathRestrictions,
		api.NewRestriction{Rule: rule, DurationMs: duration.Milliseconds()},
	)
}

// Renew makes a restriction end that long from now. It needs an admin token.
func (c *Client) Renew(ctx context.Context, name string, duration time.Duration) (RestrictionChange, error) {
	return invokeJSON[RestrictionChange](
		ctx,
		c,
		http.MethodPut,
		buildRestrictionPath(name)+api.PathExpiry,
		api.RestrictionRenewal{DurationMs: duration.Milliseconds()},
	)
}

// Lift ends a restriction now. It needs an admin token.
func (c *Client) Lift(ctx context.Context, name string) (RestrictionChange, error) {
	return invoke[RestrictionChange](ctx, c, http.MethodDelete, buildRestrictionPath(name), nil)
}

// ReportBackend sends a backend's health to the rules that have feedback from it. It needs a gateway or
// admin token.
func (c *Client) ReportBackend(ctx context.Context, backend string, report BackendReport) error {
	_, err := invokeJSON[api.BackendReceipt](
		ctx,
		c,
		http.MethodPut,
		api.PathBackends+"/"+url.PathEscape(backend),
		report,
	)
	return err
}

func buildRestrictionPath(name string) string {
	return api.PathRestrictions + "/" + url.PathEscape(name)
}
