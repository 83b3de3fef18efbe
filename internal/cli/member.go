package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newMemberCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "member",
		Short: "List, add and remove nodes, or change the leader",
	}
	cmd.AddCommand(newMemberListCommand(app), newMemberIssueCommand(app), newMemberAddCommand(app),
		newMemberRemoveCommand(app), newMemberTransferCommand(app))
	return cmd
}

// memberAction acts on the named node and returns the resulting cluster status.
type memberAction func(ctx context.Context, admin *client.Client, name string) (api.Status, error)

// attachMemberAction sets cmd to run action on the node named by its argument and then print the members. It
// returns cmd.
func attachMemberAction(app *app, cmd *cobra.Command, action memberAction) *cobra.Command {
	app.addJSONFlag(cmd)
	cmd.RunE = app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
		status, err := action(cmd.Context(), admin, cmp.Or(args...))
		if err != nil {
			return err
		}
		return printData(app, cmd, status, func(w io.Writer) { printMembers(w, status) })
	})
	return cmd
}

func printMembers(w io.Writer, status api.Status) {
	rows := [][]string{{"NODE", "ID", "URL", "MEMBERSHIP", "ROLE"}}
	for _, node := range status.Nodes {
		membership := "none"
		if node.Member && node.Voter {
			membership = "voter"
		} else if node.Member {
			membership = "catching up"
		}
		rows = append(rows, []string{node.Name, cmp.Or(node.ID, "-"), cmp.Or(node.URL, "-"), membership, node.Role})
	}
	printTable(w, rows)
}

func hasMember(status api.Status, name string) bool {
	return slices.ContainsFunc(status.Nodes, func(n api.NodeStatus) bool { return n.Name == name && n.Member })
}

func newMemberListCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the nodes and show which are members and voters",
		Args:  cobra.NoArgs,
	}
	return attachMemberAction(app, cmd, func(ctx context.Context, _ *client.Client, _ string) (api.Status, error) {
		return fetchMembershipStatus(ctx, app)
	})
}

func newMemberRemoveCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a node from the cluster, unless that would lose the quorum",
		Args:  cobra.ExactArgs(1),
	}
	action := func(ctx context.Context, admin *client.Client, name string) (api.Status, error) {
		before, err := fetchMembershipStatus(ctx, app)
		if err != nil {
			return before, err
		}
		// Send the request even if before does not list the node, because before may come from a lagging follower.
		if _, err := admin.RemoveMember(ctx, name); err != nil {
			return before, err
		}
		if err := recordMembershipState(app, name, provision.StateRemoved); err != nil {
			return before, err
		}
		if !hasMember(before, name) {
			return before, fmt.Errorf(`there is no member named %q; "quorumgate member list" shows them`, name)
		}
		after, err := waitForStatus(ctx, app, confirmTimeout, func(s api.Status) error {
			if hasMember(s, name) {
				return fmt.Errorf("%s was removed, but some node still lists it", name)
			}
			return nil
		})
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is no longer a member. Remove it from your gateways, then stop it.\n",
				name)
		}
		return after, err
	}
	return attachMemberAction(app, cmd, action)
}

func newMemberTransferCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "transfer [NAME]",
		Short: "Transfer leadership to the named voter, or to any other voter",
		Args:  cobra.MaximumNArgs(1),
	}
	action := func(ctx context.Context, admin *client.Client, name string) (api.Status, error) {
		before, err := fetchMembershipStatus(ctx, app)
		if err != nil {
			return before, err
		}
		if _, err := admin.TransferLeadership(ctx, name); err != nil {
			return before, err
		}
		return waitForStatus(ctx, app, confirmTimeout, func(s api.Status) error {
			if s.Leader == "" || (name != "" && s.Leader != name) || (name == "" && s.Leader == before.Leader) {
				return fmt.Errorf("the transfer was accepted, but the leader is now %s", cmp.Or(s.Leader, "unknown"))
			}
			return nil
		})
	}
	return attachMemberAction(app, cmd, action)
}

// recordMembershipState updates the cluster directory, so that later commands contact the current members.
func recordMembershipState(app *app, name string, state provision.MembershipState) error {
	cluster, err := app.openClusterDirectory()
	if err == nil {
		err = cluster.SetMembershipState(name, state)
	}
	return wrapDirectoryUpdateError(err)
}

// wrapDirectoryUpdateError wraps an error from updating the cluster directory after the cluster has committed the
// change. It returns nil if err is nil.
func wrapDirectoryUpdateError(err error) error {
	if err != nil {
		return fmt.Errorf("the cluster has committed the change, but the cluster directory could not be updated: %w",
			err)
	}
	return nil
}
