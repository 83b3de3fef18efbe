package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newRotateCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace certificates and keys without stopping the cluster",
	}
	cmd.AddCommand(newRotateCertsCommand(app), newRotateCheckCommand(app), newRotatePolicyKeyCommand(app))
	for _, r := range rotations {
		cmd.AddCommand(r.newCommand(app))
	}
	return cmd
}

// rotation defines a command that replaces a key shared by all nodes, in three steps.
type rotation struct {
	name, description string
	runStep           func(*provision.ClusterDirectory, provision.RotationStep) error
	// filesToCopy describes, for each step, the files that the operator must copy afterwards.
	filesToCopy map[provision.RotationStep]string
}

var rotations = []rotation{
	{"ca", "the certificate authority", (*provision.ClusterDirectory).RotateCA, map[provision.RotationStep]string{
		provision.StepBegin:  "ca.pem to every node, and to every gateway and client",
		provision.StepSwitch: "each node's node.pem and node.key to its host",
		provision.StepFinish: "ca.pem to every node, and to every gateway and client",
	}},
	{
		"gossip-key",
		"the gossip key",
		(*provision.ClusterDirectory).RotateGossipKey,
		map[provision.RotationStep]string{
			provision.StepBegin:  "gossip.key to every node",
			provision.StepSwitch: "gossip.key to every node",
			provision.StepFinish: "gossip.key to every node",
		},
	},
}

func (r rotation) newCommand(app *app) *cobra.Command {
	steps := []string{string(provision.StepBegin), string(provision.StepSwitch), string(provision.StepFinish)}
	cmd := &cobra.Command{
		Use:   r.name + " begin|switch|finish",
		Short: "Replace " + r.description + ", in three steps",
		Long: "Replace " + r.description + `, in three steps.

The step "begin" makes the nodes accept a new key, "switch" makes them use it, and "finish"
removes the old one. Each step changes files in the cluster directory, which you then copy to the
hosts. The last two steps wait until every member has loaded the files of the previous step.`,
		ValidArgs: steps,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	timeout := addKeysTimeoutFlag(cmd)
	force := cmd.Flags().Bool("force", false, "skip the check of the members, for example when the cluster is stopped")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		step := provision.RotationStep(args[0])
		cluster, err := app.openClusterDirectory()
		if err != nil {
			return err
		}
		if step != provision.StepBegin && !*force {
			if _, err := waitForKeyRollout(cmd.Context(), app, *timeout); err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
		}
		if err := r.runStep(cluster, step); err != nil {
			return err
		}
		next := "check"
		if step != provision.StepFinish {
			next = r.name + " " + steps[slices.Index(steps, args[0])+1]
		}
		printCopyInstructions(cmd, cluster, r.filesToCopy[step], next)
		return nil
	}
	return cmd
}

func newRotateCertsCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "certs [NODE...]",
		Short: "Issue new keys and certificates to all nodes, or to the named nodes",
	}
	hosts := cmd.Flags().StringSlice("api-host", nil,
		"additional `host` name for the certificates, kept in later renewals")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		cluster, err := app.openClusterDirectory()
		if err != nil {
			return err
		}
		if err := cluster.RenewCertificates(names, *hosts); err != nil {
			return err
		}
		printCopyInstructions(cmd, cluster, "each node's node.pem and node.key to its host", "check")
		return nil
	}
	return cmd
}

func printCopyInstructions(cmd *cobra.Command, cluster *provision.ClusterDirectory, files, next string) {
	fmt.Fprintf(cmd.OutOrStdout(),
		"From %s, copy %s. No node needs a restart. Then run:\n\n  quorumgate --cluster %s rotate %s\n", cluster.Dir,
		files, quoteForShell(cluster.Dir), next)
}

func addKeysTimeoutFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("timeout", 10*time.Second, "maximum time to wait for the members to load their files")
}

func newRotateCheckCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Verify that every member uses the certificates and keys in the cluster directory",
		Args:  cobra.NoArgs,
	}
	timeout := addKeysTimeoutFlag(cmd)
	app.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := waitForKeyRollout(cmd.Context(), app, *timeout)
		if err != nil {
			return err
		}
		return printKeys(app, cmd, status)
	}
	return cmd
}

func waitForKeyRollout(ctx context.Context, app *app, timeout time.Duration) (api.Status, error) {
	cluster, err := app.openClusterDirectory()
	if err != nil {
		return api.Status{}, err
	}
	return waitForStatus(ctx, app, timeout, func(status api.Status) (mismatchErr error) {
		if !listsMembers(status) {
			return errors.New("no reachable node has the member list")
		}
		for _, node := range status.Nodes {
			if node.Member {
				mismatchErr = errors.Join(mismatchErr, compareKeys(cluster, node))
			}
		}
		return mismatchErr
	})
}
