package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

type policyDiff struct {
	Changes []policy.Change `json:"changes"`
	// RejectionReason explains why the cluster would not accept the new policy as a successor of the old one.
	RejectionReason string `json:"refusal,omitzero"`
}

func newPolicyDiffCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [OLD_FILE] FILE",
		Short: "Compare a policy with the active policy or with another file",
		Long: `Compare a policy with the active policy or with another file.

The command compares the parsed policies, so it ignores comments and formatting. It does not
verify signatures.`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			next, err := readPolicyFile(cmd, args[len(args)-1])
			if err != nil {
				return err
			}
			var old policyFile
			if len(args) == 2 {
				old, err = readPolicyFile(cmd, args[0])
			} else {
				old.Policy, err = app.fetchParsedPolicy(cmd)
			}
			if err != nil {
				return err
			}
			diff := policyDiff{Changes: policy.Compare(old.Policy, next.Policy)}
			if err := policy.CheckSuccessor(old.Policy, next.Policy); err != nil && len(diff.Changes) > 0 {
				diff.RejectionReason = err.Error()
			}
			return printData(app, cmd, diff, diff.print)
		},
	}
	app.addJSONFlag(cmd)
	return cmd
}

func (d policyDiff) print(w io.Writer) {
	if len(d.Changes) == 0 {
		fmt.Fprintln(w, "No changes.")
	}
	for _, change := range d.Changes {
		if change.From != "" {
			fmt.Fprintf(w, "- %s: %s\n", change.Path, change.From)
		}
		if change.To != "" {
			fmt.Fprintf(w, "+ %s: %s\n", change.Path, change.To)
		}
	}
	if d.RejectionReason != "" {
		fmt.Fprintf(w, "\nThis change would be rejected: %s.\n", d.RejectionReason)
	}
}

// fetchParsedPolicy returns the active policy, or nil if the cluster has none.
func (a *app) fetchParsedPolicy(cmd *cobra.Command) (*policy.Policy, error) {
	current, err := a.fetchActivePolicy(cmd)
	if problem, ok := errors.AsType[*client.ProblemError](err); ok && problem.Type == client.ProblemNoPolicy {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return policy.Parse([]byte(current.Text))
}
