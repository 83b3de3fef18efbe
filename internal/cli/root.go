package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/version"
)

// NewRootCommand returns the complete command tree, for the generator of the command reference.
func NewRootCommand() *cobra.Command { return newRootCommand(&app{}) }

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "quorumgate",
		Short: "Exact rate limiting for AI APIs that survives failover",
		Long: `Exact rate limiting for AI APIs that survives failover.

To try it, run "quorumgate dev", which starts three nodes on this machine.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&app.clusterFlag, "cluster", "",
		"cluster `directory`, which contains the node URLs and the tokens (default $"+
			clusterVariable+", or "+defaultClusterDir+")")
	flags.StringSliceVar(&app.endpoints, "endpoint", nil,
		"node `URL` to use instead of those in the cluster directory, for example through a tunnel")
	root.SetFlagErrorFunc(wrapUsageError)
	root.AddCommand(newBackupCommand(app), newBenchCommand(app), newConsumeCommand(app), newDevCommand(app),
		newEdgeCommand(app), newEntitleCommand(app), newEvidenceCommand(app), newInitCommand(app), newKeyCommand(app),
		newMemberCommand(app), newPolicyCommand(app), newRejectionsCommand(app), newRestrictCommand(app),
		newRotateCommand(app), newServeCommand(), newSettleCommand(app), newStatusCommand(app), newTokenCommand(app),
		newUsageCommand(app), newVersionCommand(app))
	addUsageToArgumentErrors(root)
	enableDayDurations(root)
	return root
}

func wrapUsageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
}

// addUsageToArgumentErrors appends the usage line to the argument errors of every descendant of parent. It also
// makes an unknown subcommand an error, for which cobra would print the help and exit with 0.
func addUsageToArgumentErrors(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.Runnable() {
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := check(cmd, args); err != nil {
					return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
				}
				return nil
			}
		}
		addUsageToArgumentErrors(cmd)
	}
}
