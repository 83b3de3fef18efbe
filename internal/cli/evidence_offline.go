package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/pki"
)

// exportOffline exports the evidence in the data directory of the stopped node that configPath describes.
func exportOffline(cmd *cobra.Command, configPath string, filter api.EvidenceFilter, outputPath string) error {
	settings, err := loadSettings(cmd, configPath)
	if err != nil {
		return err
	}
	key, err := pki.ReadLedgerKey(settings.LedgerKeyFile)
	if err != nil {
		return err
	}
	exporter := &audit.Exporter{
		Filter: filter, Progress: newProgressReporter(cmd, "exporting", "records").report,
		Warn: func(warning string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning) },
	}
	options := ledger.Options{
		Origin: cluster.LedgerOrigin(settings.ClusterID), Node: settings.Name, Key: key,
		Logger: slog.New(slog.DiscardHandler),
	}
	stored, err := cluster.OpenStoredEvidence(cmd.Context(), settings.DataDir, options)
	if err != nil {
		return err
	}
	if stored.UnconfirmedCount > 0 {
		exporter.Warn(fmt.Sprintf("the log of %s yields %d more records, which are omitted because the node "+
			"cannot prove that they were committed", settings.Name, stored.UnconfirmedCount))
	}
	err = writeExport(cmd, outputPath, func(w io.Writer) error {
		return exporter.ExportLedger(cmd.Context(), w, stored.Ledger)
	})
	return errors.Join(err, stored.Close())
}
