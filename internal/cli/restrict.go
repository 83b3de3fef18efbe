package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func newRestrictCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restrict",
		Short: "Temporarily throttle or block suspicious traffic",
		Long: `Temporarily throttle or block suspicious traffic.

A restriction is a rule that expires. It can only reduce traffic: adding or lifting a
restriction does not change the policy or any caller's own quota.`,
	}
	for _, sub := range []*cobra.Command{
		newRestrictAddCommand(app),
		newRestrictListCommand(app),
		newRestrictRenewCommand(app),
		newRestrictLiftCommand(app),
		newRestrictReportCommand(app),
	} {
		app.addJSONFlag(sub)
		cmd.AddCommand(sub)
	}
	return cmd
}

// addDurationFlag adds --for, which is required.
func addDurationFlag(cmd *cobra.Command, duration *time.Duration) {
	cmd.Flags().DurationVar(duration, "for", 0, "time from now until the restriction expires, such as 10m (required)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *duration < time.Millisecond {
			return errors.New("a restriction must expire: pass --for with a duration, such as --for 10m")
		}
		return nil
	}
}

func (a *app) changeRestriction(
	cmd *cobra.Command, change func(context.Context, *client.Client) (client.RestrictionChange, error),
) error {
	admin, err := a.newAdminClient()
	if err != nil {
		return err
	}
	defer admin.Close()
	changed, err := change(cmd.Context(), admin)
	if err != nil {
		return err
	}
	printWarnings(cmd, changed.Warnings)
	return printData(a, cmd, changed, func(w io.Writer) {
		if changed.ExpiresAtMs == 0 {
			fmt.Fprintf(w, "Restriction %q is lifted.\n", changed.Name)
		} else {
			fmt.Fprintf(w, "Restriction %q is active for %v.\n",
				changed.Name, time.Duration(changed.ExpiresAtMs-changed.ChangedAtMs)*time.Millisecond)
		}
	})
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
}

func newRestrictAddCommand(app *app) *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "add FILE --for DURATION",
		Short: "Activate a rule until it expires",
		Long: `Activate a rule until it expires.

FILE contains the rule in YAML or JSON, and "-" is standard input. An existing restriction with
the same name is replaced, and its counters are kept. For example:

  name: scraper-wave
  match: {routes: [chat], asns: [64500, 64501], bot_score_below: 30}
  count_by: []        # one counter for all matching requests
  limit: {counts: requests, capacity: 100, refill: 100/1m}
  action: throttle    # or observe, or block with hold: 5m`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, name, err := readInput(cmd, args[0], policy.MaxRuleBytes)
			if err != nil {
				return err
			}
			if _, err = policy.ValidateRule(text); err == nil {
				text, err = policy.NormalizeRuleText(text)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return app.changeRestriction(
				cmd,
				func(ctx context.Context, admin *client.Client) (client.RestrictionChange, error) {
					return admin.Restrict(ctx, string(text), duration)
				},
			)
		},
	}
	addDurationFlag(cmd, &duration)
	return cmd
}

func newRestrictRenewCommand(app *app) *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "renew NAME --for DURATION",
		Short: "Change the expiry time of a restriction, keeping its counters",
		Args:  cobra.MatchAll(cobra.ExactArgs(1), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			return app.changeRestriction(
				cmd,
				func(ctx context.Context, admin *client.Client) (client.RestrictionChange, error) {
					return admin.Renew(ctx, args[0], duration)
				},
			)
		},
	}
	addDurationFlag(cmd, &duration)
	return cmd
}

func newRestrictLiftCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "lift NAME",
		Short: "Remove a restriction before it expires",
		Args:  cobra.MatchAll(cobra.ExactArgs(1), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			return app.changeRestriction(
				cmd,
				func(ctx context.Context, admin *client.Client) (client.RestrictionChange, error) {
					return admin.Lift(ctx, args[0])
				},
			)
		},
	}
}

func newRestrictListCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the restrictions and the rules of the active policy",
		Args:  cobra.NoArgs,
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, _ []string) error {
			list, err := admin.Rules(cmd.Context())
			if err != nil {
				return err
			}
			return printData(app, cmd, list, func(w io.Writer) { printRules(w, &list) })
		}),
	}
}

func printRules(w io.Writer, list *client.Rules) {
	if len(list.Rules) == 0 {
		fmt.Fprintln(w, "No rules are active.")
		return
	}
	rows := [][]string{{"NAME", "FROM", "ENDS IN", "RULE"}}
	for _, rule := range list.Rules {
		row := []string{rule.Name, "the policy", "-", rule.Summary}
		if rule.ExpiresAtMs != 0 {
			remaining := time.Duration(max(0, rule.ExpiresAtMs-list.ClusterTimeMs)) * time.Millisecond
			row[1], row[2] = "token "+rule.Token, remaining.Round(time.Second).String()
		}
		if rule.RatePercent != 0 {
			row[3] = fmt.Sprintf("now at %.1f%% of its refill: %s", rule.RatePercent, rule.Summary)
		}
		rows = append(rows, row)
	}
	printTable(w, rows)
}
