package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newRejectionsCommand(app *app) *cobra.Command {
	var query client.RejectionQuery
	cmd := &cobra.Command{
		Use:   "rejections [REQUEST_ID]",
		Short: "Show why a request received an error response other than 429",
		Long: `Show why a request received an error response other than 429.

The command searches every node's log of recent error responses and prints the causes, newest
first. REQUEST_ID is the value of the X-Request-Id response header. For a request that passed or
received 429, use "quorumgate evidence show".`,
		Example: "  quorumgate rejections 7LQ2M4XKJ5WZC3RB6YHNDTVA5E\n  quorumgate rejections --tenant acme",
		Args:    cobra.MatchAll(cobra.MaximumNArgs(1), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				query.RequestID = strings.TrimSpace(args[0])
			}
			settings, err := app.loadClientConfig((*provision.ClusterDirectory).ReadAdminToken)
			if err != nil {
				return err
			}
			found, nodeErrors := fetchRejections(cmd.Context(), settings, query)
			if len(nodeErrors) == len(settings.Endpoints) {
				return errors.Join(nodeErrors...)
			}
			for _, err := range nodeErrors {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
			}
			if len(found) == 0 && query.RequestID != "" {
				return fmt.Errorf("no rejection has the request id %q; "+
					`"quorumgate evidence show" finds a PASS, a 429 or a 503`, query.RequestID)
			}
			output := api.Rejections{Rejections: found}
			return printData(app, cmd, output, func(w io.Writer) { printRejections(w, found) })
		},
	}
	cmd.Flags().StringVar(&query.TenantID, "tenant", "", "show only this tenant's rejections")
	cmd.Flags().StringVar(&query.PrincipalID, "principal", "", "show only this principal's rejections")
	app.addJSONFlag(cmd)
	return cmd
}

// fetchRejections queries every endpoint concurrently, and returns an error for each that fails.
func fetchRejections(
	ctx context.Context, settings client.Config, query client.RejectionQuery,
) (found []client.LoggedRejection, nodeErrors []error) {
	results := make([][]client.LoggedRejection, len(settings.Endpoints))
	nodeErrors = make([]error, len(settings.Endpoints))
	var requests sync.WaitGroup
	for i, endpoint := range settings.Endpoints {
		requests.Go(func() {
			nodeSettings := settings
			nodeSettings.Endpoints = []string{endpoint}
			nodeClient, err := client.New(nodeSettings)
			if err == nil {
				defer nodeClient.Close()
				results[i], err = nodeClient.ListRejections(ctx, query)
			}
			if err != nil {
				nodeErrors[i] = fmt.Errorf("the log of %s was not searched: %w", endpoint, err)
			}
		})
	}
	requests.Wait()
	found = slices.Concat(results...)
	slices.SortStableFunc(found, func(a, b client.LoggedRejection) int { return cmp.Compare(b.AtMs, a.AtMs) })
	nodeErrors = slices.DeleteFunc(nodeErrors, func(err error) bool { return err == nil })
	return found[:min(len(found), api.MaxRejections)], nodeErrors
}

func printRejections(w io.Writer, rejections []client.LoggedRejection) {
	if len(rejections) == 0 {
		fmt.Fprintln(w, "No rejections.")
		return
	}
	rows := [][]string{{"TIME", "NODE", "REQUEST ID", "STATUS", "TENANT", "PRINCIPAL", "ADDRESS", "CAUSE"}}
	for _, r := range rejections {
		row := []string{
			audit.FormatTime(r.AtMs), r.Node, r.RequestID, strconv.Itoa(r.Status),
			r.TenantID, r.PrincipalID, r.Address, r.Detail,
		}
		for i, cell := range row {
			// A rejected identifier can contain terminal control characters.
			if strings.ContainsFunc(cell, func(character rune) bool { return !strconv.IsPrint(character) }) {
				cell = strconv.Quote(cell)
			}
			row[i] = cmp.Or(cell, "-")
		}
		rows = append(rows, row)
	}
	printTable(w, rows)
}
