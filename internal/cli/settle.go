package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/client"
)

func newSettleCommand(app *app) *cobra.Command {
	var request client.SettleRequest
	cmd := &cobra.Command{
		Use:   "settle TENANT [PRINCIPAL] --id ID --cost UNITS",
		Short: "Replace the estimated cost of a reserved request with its actual cost",
		Example: `  quorumgate consume acme alice --cost 1000 --reserve --id order-17
  quorumgate settle acme alice --cost 250 --id order-17`,
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.RequestID == "" || !cmd.Flags().Changed("cost") {
				return wrapUsageError(cmd, errors.New("--id and --cost are required"))
			}
			request.TenantID, request.PrincipalID = parseTenantAndPrincipal(args)
			gateway, err := app.newGatewayClient()
			if err != nil {
				return err
			}
			defer gateway.Close()
			settled, err := gateway.Settle(cmd.Context(), request)
			if err != nil {
				return err
			}
			return printData(app, cmd, settled, func(w io.Writer) {
				fmt.Fprintf(w, "Settled at %d with %d reserved: limit \"base\" was refunded %d and has %d left",
					settled.CostUnits, settled.ReservedUnits, settled.RefundedMilliunits/bucket.MilliPerUnit,
					settled.RemainingUnits)
				if settled.Replayed {
					fmt.Fprint(w, "; replayed, so nothing more was changed")
				}
				fmt.Fprintln(w)
			})
		},
	}
	cmd.Flags().StringVar(&request.RequestID, "id", "", "request ID of the reservation")
	cmd.Flags().Int64Var(&request.CostUnits, "cost", 0, "actual cost in `units`, which may be 0")
	app.addJSONFlag(cmd)
	return cmd
}
