package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

func newConsumeCommand(app *app) *cobra.Command {
	var request client.Request
	cmd := &cobra.Command{
		Use:   "consume TENANT [PRINCIPAL]",
		Short: "Request one decision, and charge its cost if it passes",
		Long: fmt.Sprintf(`Request one decision, and charge its cost if it passes.

This is a real request, which consumes the caller's quota. Without PRINCIPAL, the caller is
anonymous. Without --cost or --route, the cost is 1.

The exit code is %d for PASS, %d for FAIL, %d for ERROR, and %d if the request is rejected as
invalid.`,
			exitOK, exitDenied, exitUnavailable, exitFailure),
		Example: `  quorumgate consume acme alice --cost 500
  quorumgate consume acme alice --route chat --id order-17`,
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.TenantID, request.PrincipalID = parseTenantAndPrincipal(args)
			switch isCostSet := cmd.Flags().Changed("cost"); {
			case isCostSet && request.CostUnits < 1:
				return fmt.Errorf("--cost is %d; it must be at least 1", request.CostUnits)
			case !isCostSet && request.Route == "":
				request.CostUnits = 1
			}
			request.RequestID = cmp.Or(request.RequestID, client.NewRequestID())
			return consumeOnce(app, cmd, request)
		},
	}
	flags := cmd.Flags()
	flags.Int64Var(&request.CostUnits, "cost", 0, "cost in `units` (default 1, or the cost of the route)")
	flags.StringVar(&request.Route, "route", "", "name of a route in the policy")
	flags.StringVar(&request.Model, "model", "", "model name, for limits that apply to specific models")
	flags.StringVar(&request.SessionID, "session", "", "session ID, for per-session limits")
	flags.StringVar(&request.APIKeyID, "api-key-id", "", "API key ID, for per-key limits")
	flags.StringVar(&request.RequestID, "id", "",
		"request ID; a repeated ID returns the original verdict (default: a new ID)")
	flags.BoolVar(&request.Reserve, "reserve", false,
		`reserve the cost as an estimate for "quorumgate settle" to correct`)
	app.addJSONFlag(cmd)
	return cmd
}

// rejectEmptyArguments prevents an unset shell variable from turning a principal argument into the anonymous
// caller or the whole tenant.
func rejectEmptyArguments(cmd *cobra.Command, args []string) error {
	for i, arg := range args {
		if arg == "" {
			return fmt.Errorf("argument %d is empty in %q", i+1, cmd.Use)
		}
	}
	return nil
}

func consumeOnce(app *app, cmd *cobra.Command, request client.Request) error {
	gateway, err := app.newGatewayClient()
	if err != nil {
		return err
	}
	defer gateway.Close()
	verdict, err := gateway.Consume(cmd.Context(), request)
	denied, isDenied := errors.AsType[*client.DeniedError](err)
	if err != nil && !isDenied {
		report := struct {
			RequestID string `json:"request_id"`
			api.Problem
		}{request.RequestID, convertToProblem(err)}
		return cmp.Or(printData(app, cmd, report, func(io.Writer) {}), err)
	}
	report := struct {
		RequestID string `json:"request_id"`
		api.Verdict
	}{request.RequestID, verdict}
	return cmp.Or(printData(app, cmd, report, func(w io.Writer) {
		fmt.Fprintf(w, "%s: limit %q of tier %q has %d left",
			verdict.Outcome, verdict.Limit, verdict.Tier, verdict.RemainingUnits)
		if isDenied {
			fmt.Fprintf(w, "; retry in %s", denied.RetryAfter())
		}
		if verdict.DelayMs > 0 {
			fmt.Fprintf(w, "; proceed in %s", api.MillisToDuration(verdict.DelayMs))
		}
		if verdict.WouldDeny != "" {
			fmt.Fprintf(w, "; if enforced, %q would have denied it", verdict.WouldDeny)
		}
		if verdict.Replayed {
			fmt.Fprint(w, "; replayed, so nothing more was charged")
		}
		fmt.Fprintf(w, " (request %s)\n", request.RequestID)
	}), err)
}

// convertToProblem converts a client error other than a denial to the API's problem format.
func convertToProblem(err error) api.Problem {
	var problem api.Problem
	if rejection, ok := errors.AsType[*client.ProblemError](err); ok {
		problem = rejection.Problem
	}
	if unavailable, ok := errors.AsType[*client.UnavailableError](err); ok {
		problem.Status, problem.Outcome = http.StatusServiceUnavailable, api.OutcomeError
		problem.Detail, problem.MayHaveCharged = unavailable.Err.Error(), &unavailable.MayHaveCharged
	}
	return problem
}
