package cli

import (
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

func newUsageCommand(app *app) *cobra.Command {
	var caller client.Caller
	cmd := &cobra.Command{
		Use:   "usage TENANT [PRINCIPAL]",
		Short: "Show a caller's remaining quota without consuming any",
		Long: `Show a caller's remaining quota without consuming any.

For each limit, the command prints the remaining units and the time until the limit is full
again. Without PRINCIPAL, the caller is anonymous.`,
		Example: "  quorumgate usage acme alice",
		Args:    cobra.MatchAll(cobra.RangeArgs(1, 2), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			caller.TenantID, caller.PrincipalID = parseTenantAndPrincipal(args)
			gateway, err := app.newGatewayClient()
			if err != nil {
				return err
			}
			defer gateway.Close()
			usage, err := gateway.Usage(cmd.Context(), caller)
			if err != nil {
				return err
			}
			return printData(app, cmd, usage, func(w io.Writer) { printUsage(w, usage) })
		},
	}
	cmd.Flags().StringVar(&caller.SessionID, "session", "", "session ID, for per-session limits")
	cmd.Flags().StringVar(&caller.APIKeyID, "api-key-id", "", "API key ID, for per-key limits")
	app.addJSONFlag(cmd)
	return cmd
}

// parseTenantAndPrincipal parses the arguments TENANT [PRINCIPAL].
func parseTenantAndPrincipal(args []string) (tenantID, principalID string) {
	if len(args) > 1 {
		principalID = args[1]
	}
	return args[0], principalID
}

func printUsage(w io.Writer, usage client.Usage) {
	fmt.Fprintf(w, "Tier %q of policy version %d\n\n", usage.Tier, usage.PolicyVersion)
	rows := [][]string{{"LIMIT", "ALGORITHM", "COUNTS", "PER", "LEFT", "CAPACITY", "FULL IN"}}
	for _, limit := range usage.Limits {
		if limit.Observe {
			limit.Name += " (observed)"
		}
		rows = append(rows, []string{
			limit.Name,
			limit.Algorithm,
			limit.Counts,
			limit.Per,
			strconv.FormatInt(limit.RemainingUnits, 10),
			strconv.FormatInt(limit.CapacityUnits, 10),
			api.MillisToDuration(limit.FullInMs).String(),
		})
	}
	printTable(w, rows)
}
