package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
)

func newPolicyApplyCommand(app *app) *cobra.Command {
	var keyPath string
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make a policy the cluster's active policy",
		Long: `Make a policy the cluster's active policy.

FILE is a signed envelope, or an unsigned policy, which the command signs first.

When the command returns, every node enforces the new policy. Quota that callers have consumed
remains consumed. If the cluster rejects the policy, the previous one stays active.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := readPolicyFile(cmd, args[0])
			if err != nil {
				return err
			}
			if file.envelope == nil || keyPath != "" {
				if file.envelope, err = app.signPolicy(file, keyPath); err != nil {
					return err
				}
			}
			admin, err := app.newAdminClient()
			if err != nil {
				return err
			}
			defer admin.Close()
			applied, err := admin.ApplyPolicy(cmd.Context(), file.envelope)
			if err != nil {
				return err
			}
			return printData(app, cmd, applied, func(w io.Writer) {
				fmt.Fprintf(w, "Version %d is active (SHA-256 %s).\n", applied.Version, applied.SHA256)
			})
		},
	}
	cmd.Flags().StringVar(&keyPath, "key", "", signingKeyUsage)
	app.addJSONFlag(cmd)
	return cmd
}

func newPolicyShowCommand(app *app) *cobra.Command {
	var asEnvelope bool
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print the active policy exactly as it was signed",
		Example: "  quorumgate policy show > policy.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			current, err := app.fetchActivePolicy(cmd)
			if err != nil {
				return err
			}
			text := current.Text
			if asEnvelope {
				text = current.Envelope
			}
			return printData(app, cmd, current, func(w io.Writer) { fmt.Fprint(w, text) })
		},
	}
	cmd.Flags().BoolVar(&asEnvelope, "envelope", false, "print the signed envelope")
	app.addJSONFlag(cmd)
	return cmd
}

func (a *app) fetchActivePolicy(cmd *cobra.Command) (client.Policy, error) {
	admin, err := a.newAdminClient()
	if err != nil {
		return client.Policy{}, err
	}
	defer admin.Close()
	return admin.Policy(cmd.Context())
}
