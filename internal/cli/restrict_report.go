package cli

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/impact"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

type impactReport struct {
	PeriodMs int64            `json:"period_ms"`
	Periods  []*impact.Period `json:"periods"`
	// Caveats describe what the evidence does not prove.
	Caveats []string `json:"limits"`
}

func newRestrictReportCommand(app *app) *cobra.Command {
	window := api.EvidenceFilter{SinceMs: time.Now().Add(-24 * time.Hour).UnixMilli()}
	var period time.Duration
	var exports []string
	var keyPath string
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Report from the evidence what each rule matched, denied and would have denied",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if period < time.Second {
				return fmt.Errorf("--period is %v; it must be at least 1s", period)
			}
			if len(exports) > 0 && !cmd.Flags().Changed("since") {
				window.SinceMs = 0
			}
			var key ed25519.PublicKey
			if key, err = app.readLedgerPublicKey(keyPath); err != nil {
				return err
			}
			aggregator := impact.NewAggregator(period.Milliseconds())
			verified, err := app.newEvidenceSource(cmd, key, exports)(
				cmd.Context(),
				window.SinceMs,
				window.UntilMs,
				func(line *export.Line, _ string) error {
					if atMs := line.Record.CalendarMs; line.Kind != api.KindDecision || atMs < window.SinceMs ||
						window.UntilMs != 0 && atMs >= window.UntilMs {
						return nil
					}
					return aggregator.Add(&line.Record)
				},
			)
			if err != nil {
				return err
			}
			if verified.Finding != nil {
				return fmt.Errorf("the evidence does not verify: %w", verified.Finding)
			}
			report := impactReport{period.Milliseconds(), aggregator.Periods(), verified.Caveats}
			return printData(app, cmd, report, report.print)
		},
	}
	addTimeFlags(cmd, &window)
	cmd.Flags().Lookup("since").DefValue = "24h, or all of an export"
	cmd.Flags().DurationVar(&period, "period", time.Hour, "length of each reporting period")
	addExportFlag(cmd, &exports)
	cmd.Flags().StringVar(&keyPath, "key", "", ledgerKeyFlagUsage)
	return cmd
}

func (r impactReport) print(w io.Writer) {
	if len(r.Periods) == 0 {
		fmt.Fprintln(w, "No request was decided under a rule in that time.")
	}
	for _, period := range r.Periods {
		fmt.Fprintf(w, "From %s: %d requests, %.1f%% with no usable signal, %d with degraded coverage\n",
			audit.FormatTime(period.StartMs), period.Requests, 100*period.WithoutSignalsShare, period.Degraded)
		rows := [][]string{
			{"  RULE", "MATCHED", "DENIED", "WOULD DENY", "UNCOUNTED", "DEGRADED", "PRINCIPALS AFFECTED"},
		}
		for _, name := range slices.Sorted(maps.Keys(period.Rules)) {
			rule := period.Rules[name]
			var affected []string
			for _, tier := range slices.Sorted(maps.Keys(rule.AffectedByTier)) {
				affected = append(affected, fmt.Sprintf("%s %d", tier, rule.AffectedByTier[tier]))
			}
			counts := strings.Fields(fmt.Sprint(rule.Matched, rule.Denied, rule.WouldDeny,
				rule.Uncounted, rule.Degraded))
			rows = append(rows, slices.Concat([]string{"  " + name}, counts, []string{strings.Join(affected, ", ")}))
		}
		if len(rows) > 1 {
			printTable(w, rows)
		}
	}
	printNotes(w, r.Caveats)
}
