package client

import (
	"context"
	"net/http"

	"github.com/quorumgate/quorumgate/api"
)

type (
	// RejectionQuery selects entries of a node's rejection log. An empty field matches all.
	RejectionQuery = api.RejectionQuery
	// LoggedRejection is an error response that a node has sent, with its cause.
	LoggedRejection = api.Rejection
)

// ListRejections returns up to 100 matching entries of one node's rejection log, newest
// first. Each node has its own log, so use a Client with a single endpoint for each.
// It needs a viewer or admin token.
func (c *Client) ListRejections(ctx context.Context, query RejectionQuery) ([]LoggedRejection, error) {
	path := appendQuery(api.PathRejections, map[string]string{
		"request_id": query.RequestID, "tenant_id": query.TenantID, "principal_id": query.PrincipalID,
	})
	response, err := invoke[api.Rejections](ctx, c, http.MethodGet, path, nil)
	return response.Rejections, err
}
