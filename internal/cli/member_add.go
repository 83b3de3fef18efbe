package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/provision"
)

const (
	promotionReportInterval = 2 * time.Second
	// nodeDiscoveryTimeout is how long `member add` waits for a newly started node to appear in the status.
	nodeDiscoveryTimeout = 10 * time.Second
)

func newMemberIssueCommand(app *app) *cobra.Command {
	var apiHosts []string
	cmd := &cobra.Command{
		Use:   "issue NAME=HOST:PORT",
		Short: "Create the directory of a new node, to copy to its host",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := provision.ParseNodeSpec(args[0])
			if err != nil {
				return err
			}
			spec.APIHosts = apiHosts
			cluster, err := app.openClusterDirectory()
			if err != nil {
				return err
			}
			if err := cluster.AddNode(spec); err != nil {
				return err
			}
			fmt.Fprintf(
				cmd.OutOrStdout(),
				"Copy the new directory to its host and start the node:\n\n  quorumgate serve --config %s\n\n"+
					"Then add it to the cluster:\n\n  quorumgate --cluster %s member add %s\n",
				quoteForShell(cluster.NodeConfigPath(spec.Name)),
				quoteForShell(cluster.Dir),
				spec.Name,
			)
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&apiHosts, "api-host", nil,
		"additional `host` name for the node's certificate, such as that of a load balancer")
	return cmd
}

func newMemberAddCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a running, empty node to the cluster and wait until it is a voter",
		Long: `Add a running, empty node to the cluster and wait until it is a voter.

The node is either a new one from "quorumgate member issue" or a member whose data was lost. It
is promoted to voter when it has caught up with the leader, even if this command is interrupted.`,
		Args: cobra.ExactArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "maximum time to wait for the node to catch up")
	action := func(ctx context.Context, admin *client.Client, name string) (api.Status, error) {
		if status, err := waitForStatus(ctx, app, min(*timeout, nodeDiscoveryTimeout), func(status api.Status) error {
			if findReachableNode(status, name) == nil {
				return fmt.Errorf(`no node named %q is reachable; start it first, `+
					`with its old directory or one from "quorumgate member issue"`, name)
			}
			return nil
		}); err != nil {
			return status, err
		}
		if status, err := admin.AddMember(ctx, name); err != nil {
			return status, err
		}
		if err := recordMembershipState(app, name, provision.StateMember); err != nil {
			return api.Status{}, err
		}
		reportedAt := time.Now()
		return waitForStatus(ctx, app, *timeout, func(status api.Status) error {
			progress := checkPromoted(status, name)
			if progress != nil && time.Since(reportedAt) > promotionReportInterval {
				reportedAt = time.Now()
				fmt.Fprintln(cmd.ErrOrStderr(), progress)
			}
			return progress
		})
	}
	return attachMemberAction(app, cmd, action)
}

func findReachableNode(status api.Status, name string) *api.NodeStatus {
	for _, node := range status.Nodes {
		if node.Name == name && node.Role != api.RoleUnreachable {
			return &node
		}
	}
	return nil
}

// checkPromoted returns nil if the named node is a voter, and otherwise an error that describes its progress.
func checkPromoted(status api.Status, name string) error {
	node := findReachableNode(status, name)
	if node == nil {
		return fmt.Errorf("%s was added, but is unreachable", name)
	}
	if node.Member && node.Voter {
		return nil
	}
	var maxAppliedIndex uint64
	for _, other := range status.Nodes {
		maxAppliedIndex = max(maxAppliedIndex, other.AppliedIndex)
	}
	return fmt.Errorf("%s was added and is not a voter yet: it has applied %d of %d entries (%s)",
		name, node.AppliedIndex, maxAppliedIndex, cmp.Or(node.Problem, "ready"))
}
