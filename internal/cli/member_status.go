package cli

import (
	"context"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/provision"
)

const (
	statusInterval = 100 * time.Millisecond
	// confirmTimeout is the maximum wait for a committed membership change to appear in the status.
	confirmTimeout = 15 * time.Second
)

// fetchMembershipStatus returns the status from a node that has the member list, if one is reachable; a node with
// an empty data directory has none. It rereads the cluster directory on every call, so that it does not query a
// just-removed node, which no longer receives updates.
func fetchMembershipStatus(ctx context.Context, app *app) (api.Status, error) {
	settings, err := app.loadClientConfig((*provision.ClusterDirectory).ReadAdminToken)
	if err != nil {
		return api.Status{}, err
	}
	first, err := fetchStatus(ctx, settings)
	if err != nil || listsMembers(first) {
		return first, err
	}
	for _, node := range first.Nodes {
		if node.Role == api.RoleUnreachable || !slices.Contains(settings.Endpoints, node.URL) {
			continue
		}
		nodeSettings := settings
		nodeSettings.Endpoints = []string{node.URL}
		if status, err := fetchStatus(ctx, nodeSettings); err == nil && listsMembers(status) {
			return status, nil
		}
	}
	return first, nil
}

func listsMembers(status api.Status) bool {
	return slices.ContainsFunc(status.Nodes, func(node api.NodeStatus) bool { return node.Member })
}

func fetchStatus(ctx context.Context, settings client.Config) (api.Status, error) {
	statusClient, err := client.New(settings)
	if err != nil {
		return api.Status{}, err
	}
	defer statusClient.Close()
	return statusClient.Status(ctx)
}

// waitForStatus polls the status until check returns nil. After timeout, it returns the last error.
func waitForStatus(
	ctx context.Context, app *app, timeout time.Duration, check func(api.Status) error,
) (api.Status, error) {
	for deadline := time.Now().Add(timeout); ; time.Sleep(statusInterval) {
		status, err := fetchMembershipStatus(ctx, app)
		if err == nil {
			err = check(status)
		}
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return status, err
		}
	}
}
