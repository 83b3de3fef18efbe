package cli

import (
	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/tuning"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

// recordSource is the flags that select the evidence for `policy simulate` and `policy suggest`.
type recordSource struct {
	timeRange api.EvidenceFilter
	exports   []string
	keyPath   string
}

func (s *recordSource) addFlags(cmd *cobra.Command) {
	addTimeFlags(cmd, &s.timeRange)
	addExportFlag(cmd, &s.exports)
	cmd.Flags().StringVar(&s.keyPath, "key", "", ledgerKeyFlagUsage)
}

func (s *recordSource) period() tuning.Period {
	return tuning.Period{SinceMs: s.timeRange.SinceMs, UntilMs: s.timeRange.UntilMs}
}

// readRecords calls visit for each ledger record. Records from the cluster start at fromMs, and exports are read
// in full. It fails unless all records verify, and returns notes about gaps in the evidence.
func (s *recordSource) readRecords(
	app *app, cmd *cobra.Command, fromMs int64, visit func(r *fsm.Record, isCopy bool) error,
) (notes tuning.Notes, err error) {
	key, err := app.readLedgerPublicKey(s.keyPath)
	if err != nil {
		return nil, err
	}
	report, err := app.newEvidenceSource(cmd, key, s.exports)(
		cmd.Context(),
		fromMs,
		s.timeRange.UntilMs,
		func(line *export.Line, _ string) error {
			if line.Kind == api.KindError {
				return nil
			}
			return visit(&line.Record, line.Kind == api.KindPolicy)
		},
	)
	if err != nil {
		return nil, err
	}
	if report.Finding != nil {
		return nil, report.Finding
	}
	if report.CoversFromMs > s.timeRange.SinceMs {
		notes.Add("The evidence starts only at %s.", audit.FormatTime(report.CoversFromMs))
	}
	if report.PrunedDenials > 0 {
		notes.Add("%s They charged nothing, but another policy might have admitted them.", report.DescribePruned())
	}
	if audit.FiltersByIdentity(report.Filter) {
		notes.Add("The export is filtered, so it omits other callers' usage of shared limits and rules.")
	}
	return notes, nil
}
