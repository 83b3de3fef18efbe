package cli

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/reconcile"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

func newEvidenceReconcileCommand(app *app) *cobra.Command {
	var options reconcile.Options
	var window api.EvidenceFilter
	var exports, mitigations []string
	var keyPath string
	cmd := &cobra.Command{
		Use:   "reconcile ACCESS_LOG...",
		Short: "Compare gateway access logs with the evidence to find requests that bypassed the limiter",
		Long: `Compare gateway access logs with the evidence to find requests that bypassed the limiter.

The command reports requests that were dispatched to the backend without a decision, after FAIL
or ERROR, or more than once. It also reports each PASS that has no request, and log lines that
it cannot parse. The exit code is 1 if there is any finding.

Each log is in JSON Lines format, optionally gzipped, and "-" is standard input. Temporary files
for sorting are written to $TMPDIR.`,
		Example: `  quorumgate evidence reconcile access.log access.log.1.gz --ignore-path /healthz`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Margin < 0 || options.InFlight < 0 {
				return errors.New("--margin and --in-flight cannot be negative")
			}
			key, err := app.readLedgerPublicKey(keyPath)
			if err != nil {
				return err
			}
			logs, err := openInputs(cmd, "reading the logs", args)
			if err != nil {
				return err
			}
			defer logs.close()
			edgeLogs, err := openInputs(cmd, "reading the mitigation logs", mitigations)
			if err != nil {
				return err
			}
			defer edgeLogs.close()
			options.MitigationLogs = edgeLogs.inputs
			options.Logs, options.SinceMs, options.UntilMs = logs.inputs, window.SinceMs, window.UntilMs
			options.Progress = newProgressReporter(cmd, "comparing", "lines").report
			options.Evidence = app.newEvidenceSource(cmd, key, exports)
			return app.runReconcile(cmd, options)
		},
	}
	addTimeFlags(cmd, &window)
	flags := cmd.Flags()
	flags.StringArrayVar(&options.ExemptPaths, "ignore-path", nil,
		"`path` that is intentionally not rate-limited; * matches one segment (repeatable)")
	flags.StringArrayVar(&options.ExemptMethods, "ignore-method", nil,
		"HTTP `method` that is intentionally not rate-limited, such as OPTIONS (repeatable)")
	flags.DurationVar(&options.InFlight, "in-flight", 0,
		"for a log that is still being written, ignore an unlogged PASS within this time of its end")
	flags.BoolVar(&options.Partial, "partial", false,
		"ignore a PASS that has no request, because the logs do not cover every gateway")
	flags.DurationVar(&options.Margin, "margin", reconcile.DefaultMargin,
		"time before and after the logs' range in which to search for decisions")
	addExportFlag(cmd, &exports)
	flags.StringArrayVar(&mitigations, "mitigation-log", nil,
		"CDN log `file`; a request that the CDN rejected must not have been dispatched (repeatable)")
	flags.StringVar(&keyPath, "key", "", ledgerKeyFlagUsage)
	app.addJSONFlag(cmd)
	return cmd
}

func (a *app) newEvidenceSource(cmd *cobra.Command, key ed25519.PublicKey, exports []string) reconcile.EvidenceSource {
	const title = "reading the evidence"
	return func(
		ctx context.Context, sinceMs, untilMs int64, visit func(*export.Line, string) error,
	) (report *audit.Report, err error) {
		options := audit.VerifyOptions{Key: key, Visit: visit}
		if len(exports) == 0 {
			err = a.withExporter(cmd, title, func(e *audit.Exporter) (err error) {
				e.Filter = api.EvidenceFilter{SinceMs: sinceMs, UntilMs: untilMs}
				report, err = e.ExportAndVerify(ctx, options)
				return err
			})
			return report, err
		}
		files, err := openInputs(cmd, title, exports)
		if err != nil {
			return nil, err
		}
		defer files.close()
		options.AllowPartial = true
		return audit.Verify(ctx, files.inputs, options)
	}
}

// runReconcile streams the findings to standard output, because they may not fit in memory.
func (a *app) runReconcile(cmd *cobra.Command, options reconcile.Options) error {
	w := bufio.NewWriter(cmd.OutOrStdout())
	const jsonPrefix = `{"findings": [`
	separator := jsonPrefix
	summary, err := reconcile.Run(cmd.Context(), options, func(finding *reconcile.Finding) error {
		if !a.jsonOutput {
			return printFinding(w, finding)
		}
		fmt.Fprintln(w, separator)
		separator = ","
		return json.MarshalWrite(w, finding)
	})
	if err != nil {
		return err
	}
	if a.jsonOutput {
		if separator == jsonPrefix {
			fmt.Fprint(w, jsonPrefix)
		}
		fmt.Fprint(w, "\n], \"summary\": ")
		err = json.MarshalWrite(w, summary, json.Deterministic(true))
		fmt.Fprintln(w, "}")
	} else {
		printReconcileSummary(w, summary)
	}
	if err = errors.Join(err, w.Flush()); err != nil || summary.CountFindings() == 0 {
		return err
	}
	return fmt.Errorf("the logs and the evidence do not agree (findings: %d)", summary.CountFindings())
}

func printFinding(w io.Writer, f *reconcile.Finding) (err error) {
	request := "a request"
	if f.Request != "" {
		request = strconv.Quote(f.Request)
	}
	switch {
	case f.Kind == reconcile.PassWithoutRequest:
		_, err = fmt.Fprintf(w, "record %d, of %s, %s\n", *f.Position, audit.FormatTime(f.TimeMs), f.Detail)
	case f.Kind == reconcile.UnreadableLine:
		_, err = fmt.Fprintf(w, "%s:%d: %s\n", f.File, f.Line, f.Detail)
	case f.RequestID == "":
		_, err = fmt.Fprintf(w, "%s:%d: %s %s\n", f.File, f.Line, request, f.Detail)
	default:
		_, err = fmt.Fprintf(w, "%s:%d: %s, with the id %q, %s\n", f.File, f.Line, request, f.RequestID, f.Detail)
	}
	return err
}

func printReconcileSummary(w io.Writer, s *reconcile.Summary) {
	if s.CountFindings() > 0 {
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "%d lines", s.Lines)
	if s.ToMs != 0 {
		fmt.Fprintf(w, ", compared from %s to %s", audit.FormatTime(s.FromMs), audit.FormatTime(s.ToMs))
	}
	fmt.Fprintln(w, ":")
	var rows [][]string
	addRow := func(count uint64, description string) {
		if count > 0 {
			rows = append(rows, []string{fmt.Sprint("  ", count), description})
		}
	}
	addRow(s.Admitted, "dispatched after PASS")
	addRow(s.RejectedAfterFail, "rejected after FAIL")
	addRow(s.RejectedAfterError, "rejected after ERROR")
	addRow(s.RejectedAfterPass, "not dispatched despite PASS")
	addRow(s.RejectedWithoutDecision, "not dispatched, and with no decision")
	addRow(s.Exempt, "exempt by path or method")
	addRow(s.OutsideWindow, "outside that time")
	addRow(s.UnloggedPasses, "PASS with no request, ignored")
	if mitigationCounts := s.Mitigations; mitigationCounts != nil {
		addRow(mitigationCounts.Rejections, "rejections in the mitigation logs")
		addRow(mitigationCounts.UnknownActions, `mitigation log lines with the action "unknown"`)
		addRow(mitigationCounts.Untraceable,
			"dispatched with no id from the edge, so not compared with the mitigation logs")
	}
	for _, kind := range slices.Sorted(maps.Keys(s.Findings)) {
		addRow(s.Findings[kind], "FINDING: "+kind)
	}
	printTable(w, rows)
	if s.Findings[reconcile.PassWithoutRequest] > 0 {
		fmt.Fprintln(w, "Note: pass --partial if some gateways' logs are missing, "+
			"or --in-flight if some requests had not completed.")
	}
	if printNotes(w, s.Caveats); s.CountFindings() == 0 {
		fmt.Fprintln(w, "No request skipped the gate.")
	}
}
