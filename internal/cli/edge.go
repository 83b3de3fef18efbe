package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/cloudflare"
)

const cloudflareTokenVariable = "CLOUDFLARE_API_TOKEN"

func newEdgeCommand(app *app) *cobra.Command {
	cloudflareCmd := &cobra.Command{
		Use:   "cloudflare",
		Short: "Build a Cloudflare rate limiting rule and synchronize it to a zone",
		Long: `Build a Cloudflare rate limiting rule and synchronize it to a zone.

POLICY.json must have exactly these fields: host, path, asns, ja4_fingerprints, bot_score_below,
period_seconds, requests_per_period and mitigation_seconds.`,
	}
	cloudflareCmd.AddCommand(newEdgeBuildCommand(app), newEdgeSyncCommand(app))
	cmd := &cobra.Command{
		Use:   "edge",
		Short: "Rate-limit suspicious traffic at the CDN, before it reaches a gateway",
	}
	cmd.AddCommand(cloudflareCmd)
	return cmd
}

func buildEdgeRule(cmd *cobra.Command, path string) (cloudflare.Rule, error) {
	text, name, err := readInput(cmd, path, cloudflare.MaxPolicyBytes)
	if err != nil {
		return cloudflare.Rule{}, err
	}
	rule, err := cloudflare.BuildRule(text)
	if err != nil {
		return rule, fmt.Errorf("%s: %w", name, err)
	}
	return rule, nil
}

func newEdgeBuildCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build POLICY.json",
		Short: "Print the rule as JSON, in the disabled state, without calling Cloudflare",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			rule, err := buildEdgeRule(cmd, args[0])
			if err != nil {
				return err
			}
			app.jsonOutput = true
			return printData(app, cmd, rule, nil)
		},
	}
	app.addJSONFlag(cmd)
	return cmd
}

func newEdgeSyncCommand(app *app) *cobra.Command {
	var apiURL, zoneID, ref, reviewBy string
	cmd := &cobra.Command{
		Use:   "sync POLICY.json --zone ID --review-by DATE",
		Short: "Create or update the rule in a zone, and disable it after its review date",
		Long: fmt.Sprintf(`Create or update the rule in a zone, and disable it after its review date.

The command reads the rule back to verify the change. A new or changed rule is disabled; enable
it in Cloudflare after you have checked what it matches.

Run this command on a schedule, because an overdue rule is disabled only when the command runs.
The API token is read from the environment variable %s.`,
			cloudflareTokenVariable),
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			rule, err := buildEdgeRule(cmd, args[0])
			if err != nil {
				return err
			}
			lastDay, err := time.Parse(time.DateOnly, reviewBy)
			if err != nil {
				return fmt.Errorf("--review-by is %q; it must be a date such as 2030-01-31", reviewBy)
			}
			token := strings.TrimSpace(os.Getenv(cloudflareTokenVariable))
			if token == "" {
				return fmt.Errorf("set %s to a token that may edit the zone's WAF", cloudflareTokenVariable)
			}
			zone, err := cloudflare.NewZone(apiURL, zoneID, token)
			if err != nil {
				return err
			}
			if rule.Ref = ref; ref == "" {
				rule.Ref = cloudflare.DefaultRef(rule)
			}
			isOverdue := time.Now().After(lastDay.AddDate(0, 0, 1))
			synced, err := zone.SyncRule(cmd.Context(), rule, isOverdue)
			if err != nil {
				return err
			}
			return printData(app, cmd, synced, func(w io.Writer) {
				fmt.Fprintf(w, "Rule %q (ref %q): %s. Enabled: %t. Review overdue: %t.\n",
					synced.Rule.ID, synced.Rule.Ref, synced.Action, synced.Rule.Enabled, isOverdue)
			})
		},
	}
	cmd.Flags().StringVar(&zoneID, "zone", "", "Cloudflare zone `id`")
	cmd.Flags().StringVar(&reviewBy, "review-by", "", "last `date` (UTC) on which the rule may remain enabled")
	cmd.Flags().StringVar(&ref, "ref", "",
		"`name` that identifies the rule in later runs (default: derived from its host and path)")
	cmd.Flags().StringVar(&apiURL, "api-url", "https://api.cloudflare.com/client/v4",
		"base `URL` of the Cloudflare API")
	app.addJSONFlag(cmd)
	return cmd
}
