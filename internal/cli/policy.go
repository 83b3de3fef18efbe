package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/policy"
)

func newPolicyCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Check, sign, compare, simulate, suggest, apply and show policies",
		Long: `Check, sign, compare, simulate, suggest, apply and show policies.

A policy defines the tiers, limits, routes and rules of the cluster. Each FILE argument is a
policy in YAML or JSON, or a signed envelope that contains one. "-" is standard input.`,
	}
	cmd.AddCommand(newPolicyCheckCommand(app), newPolicySignCommand(app), newPolicyDiffCommand(app),
		newPolicyApplyCommand(app), newPolicyShowCommand(app), newPolicyKeygenCommand(),
		newPolicySimulateCommand(app), newPolicySuggestCommand(app))
	return cmd
}

// policyFile is a parsed policy argument, which may have been a signed envelope.
type policyFile struct {
	*policy.Policy
	text []byte
	// envelope is nil for an unsigned policy. Its signature has not been verified.
	envelope []byte
}

func readPolicyFile(cmd *cobra.Command, path string) (file policyFile, err error) {
	var name string
	if file.text, name, err = readInput(cmd, path, policy.MaxEnvelopeBytes); err != nil {
		return file, err
	}
	if policy.IsEnvelope(file.text) {
		file.envelope = file.text
		if file.text, err = policy.ExtractUnverifiedText(file.envelope); err != nil {
			return file, fmt.Errorf("%s: %w", name, err)
		}
	}
	if file.Policy, err = policy.Parse(file.text); err == nil {
		err = file.Validate()
	}
	if err != nil {
		return file, fmt.Errorf("%s: %w", name, err)
	}
	for _, rule := range file.Rules {
		printWarnings(cmd, rule.Warnings())
	}
	return file, nil
}
