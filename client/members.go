package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/quorumgate/quorumgate/api"
)

// AddMember adds a running node whose data directory is empty. The node becomes a voter once it has caught
// up, which Status shows. It needs an admin token.
func (c *Client) AddMember(ctx context.Context, name string) (Status, error) {
	return invoke[Status](ctx, c, http.MethodPut, buildMemberPath(name), nil)
}

// RemoveMember removes a node from the cluster, unless that would lose the quorum. Removing a non-member
// succeeds. It needs an admin token.
func (c *Client) RemoveMember(ctx context.Context, name string) (Status, error) {
	return invoke[Status](ctx, c, http.MethodDelete, buildMemberPath(name), nil)
}

// TransferLeadership transfers leadership to the named voter, or to any other voter if name is empty. It
// needs an admin token.
func (c *Client) TransferLeadership(ctx context.Context, name string) (Status, error) {
	return invokeJSON[Status](ctx, c, http.MethodPut, api.PathLeader, api.LeaderTransfer{Name: name})
}

func buildMemberPath(name string) string { return api.PathMembers + "/" + url.PathEscape(name) }
