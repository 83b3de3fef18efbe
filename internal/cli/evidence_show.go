package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
)

func newEvidenceShowCommand(app *app) *cobra.Command {
	var filter api.EvidenceFilter
	var position uint64
	cmd := &cobra.Command{
		Use:   "show REQUEST_ID|RECEIPT",
		Short: "Explain the decision for a request ID or receipt, with an inclusion proof",
		Long: `Explain the decision for a request ID or receipt, with an inclusion proof.

The command verifies each record's inclusion proof, and --json prints the proof.

Searching by receipt requires hashing every record. Use --position or --since to narrow the
search.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := app.readLedgerPublicKey("")
			if err != nil {
				return err
			}
			return app.withExporter(cmd, "searching", func(e *audit.Exporter) error {
				if e.Filter = filter; cmd.Flags().Changed("position") {
					e.Range = api.Range{From: position, To: position + 1}
				}
				result, err := e.FindHistory(cmd.Context(), key, args[0])
				if err != nil {
					return err
				}
				if err := printData(app, cmd, result, func(w io.Writer) { printSearchResult(w, result) }); err != nil ||
					len(result.Events) > 0 {
					return err
				}
				if result.PrunedDenials > 0 {
					return fmt.Errorf("no retained record has that request id or receipt; "+
						"it may be among the %d denials and repeats that were pruned for size", result.PrunedDenials)
				}
				if result.SearchedFromMs != 0 {
					return fmt.Errorf("no record since %s has that request id or receipt",
						audit.FormatTime(result.SearchedFromMs))
				}
				return errors.New(`no record has that request id or receipt; ` +
					`"quorumgate rejections" finds a request that was rejected before a verdict`)
			})
		},
	}
	addFilterFlags(cmd, &filter)
	cmd.Flags().Uint64Var(&position, "position", 0, "search only this ledger position, which the verdict reports")
	app.addJSONFlag(cmd)
	return cmd
}

func printSearchResult(w io.Writer, result *audit.RequestHistory) {
	for i, event := range result.Events {
		r := &event.Record
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s  %s\n", audit.FormatTime(r.TimeMs), describeRecord(r))
		var rows [][]string
		addRow := func(name, value string) {
			if value != "" {
				rows = append(rows, []string{"  " + name, value})
			}
		}
		if r.Kind == api.KindDecision {
			addRow("request", fmt.Sprintf("cost %d, route %q, model %q", r.CostUnits, r.Route, r.Model))
			addRow("policy", fmt.Sprintf("version %d, tier %q", r.PolicyVersion, r.Tier))
		}
		addRow("would deny", r.WouldDeny)
		addRow("tenant", r.TenantIDSHA256)
		addRow("principal", r.PrincipalIDSHA256)
		addRow("receipt", r.ReceiptSHA256)
		if event.Proof != nil {
			addRow(
				"proof",
				fmt.Sprintf(
					"verified: record %d is in the signed tree of %d records (%d hashes)",
					r.Position,
					event.TreeSize,
					len(event.Proof.Hashes),
				),
			)
		}
		printTable(w, rows)
	}
	if result.PrunedDenials > 0 && len(result.Events) > 0 {
		fmt.Fprintf(w, "\n%d denials and repeats were pruned for size, and were not searched.\n", result.PrunedDenials)
	}
	if result.OmittedCount > 0 {
		fmt.Fprintf(w, "\nThere are %d more; --tenant, --principal and --since narrow the search.\n",
			result.OmittedCount)
	}
}

func describeRecord(r *api.Record) string {
	remaining := fmt.Sprintf("%d.%03d", r.RemainingUnits, r.RemainingMilliunits%bucket.MilliPerUnit)
	remaining = strings.TrimSuffix(strings.TrimRight(remaining, "0"), ".")
	switch {
	case r.Kind == api.KindChange && r.Token == "":
		return fmt.Sprintf("CHANGE: %s, by the cluster itself.", r.Change)
	case r.Kind == api.KindChange:
		return fmt.Sprintf("CHANGE: %s, by the token %q.", r.Change, r.Token)
	case r.Kind == api.KindError && r.MayHaveCharged:
		return fmt.Sprintf("ERROR from %s (%s). The request may still have been decided.", r.Node, r.ErrorType)
	case r.Kind == api.KindError:
		return fmt.Sprintf("ERROR from %s (%s). Nothing was charged.", r.Node, r.ErrorType)
	case r.Kind == api.KindSettlement && r.Replayed:
		return fmt.Sprintf("SETTLED (replayed): a duplicate of record %d, which changed nothing.", r.ReplayOf)
	case r.Kind == api.KindSettlement:
		return fmt.Sprintf("SETTLED: record %d had reserved %d, and the actual cost was %d.",
			r.Reservation, r.ReservedUnits, r.CostUnits)
	case r.Replayed:
		return fmt.Sprintf("%s (replayed): a duplicate of record %d, which charged nothing.", r.Outcome, r.ReplayOf)
	case r.Outcome == api.OutcomePass:
		return fmt.Sprintf("PASS: every limit allowed it. The most restrictive, %q, had %s of %d left afterwards.",
			r.Limit, remaining, r.CapacityUnits)
	}
	wait := fmt.Sprintf("%d ms", r.RetryAfterMs)
	if d := time.Duration(r.RetryAfterMs) * time.Millisecond; d.Milliseconds() == r.RetryAfterMs {
		wait = d.String()
	}
	return fmt.Sprintf("FAIL: the limit %q had only %s of %d left. The retry delay was %s.",
		r.Limit, remaining, r.CapacityUnits, wait)
}
