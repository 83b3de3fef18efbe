package cli

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/provision"
)

const ledgerKeyFlagUsage = "ledger public key `file` (default: ledger.pub in the cluster directory)"

func newEvidenceVerifyCommand(app *app) *cobra.Command {
	var options audit.VerifyOptions
	var keyPath, checkpointPath string
	cmd := &cobra.Command{
		Use:   "verify EXPORT...",
		Short: "Verify an export offline and report the first invalid record",
		Long: `Verify an export offline and report the first invalid record.

The command checks the export against the ledger's public key, without contacting the cluster.
It reports the first record that was changed, removed, reordered or added, and detects a
truncated file. The exit code is 1 if verification fails.

Multiple files are treated as one archive and must be given oldest first. They may be gzipped,
and "-" is standard input.`,
		Example: `  quorumgate evidence verify --key ledger.pub export.jsonl`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if options.Key, err = app.readLedgerPublicKey(keyPath); errors.Is(err, provision.ErrNoCluster) {
				return fmt.Errorf("there is no cluster in %s, so name the ledger's public key with --key",
					app.resolveClusterPath())
			} else if err != nil {
				return err
			}
			if checkpointPath != "" {
				if options.TrustedCheckpoint, err = readCheckpoint(checkpointPath, options.Key); err != nil {
					return err
				}
			}
			files, err := openInputs(cmd, "verifying", args)
			if err != nil {
				return err
			}
			defer files.close()
			report, err := audit.Verify(cmd.Context(), files.inputs, options)
			if err != nil {
				return err
			}
			if err := printData(app, cmd, report, func(w io.Writer) { printVerifyReport(w, report) }); err != nil ||
				report.Verified {
				return err
			}
			return fmt.Errorf("NOT VERIFIED: %w", report.Finding)
		},
	}
	cmd.Flags().StringVar(&keyPath, "key", "", ledgerKeyFlagUsage)
	cmd.Flags().StringVar(&checkpointPath, "checkpoint", "",
		"`file` from \"evidence checkpoint\" that the export must cover and be consistent with")
	cmd.Flags().BoolVar(&options.AllowPartial, "piece", false,
		"the files are a section of a longer archive, so their start is not required")
	app.addJSONFlag(cmd)
	return cmd
}

func readCheckpoint(path string, key ed25519.PublicKey) (*export.Checkpoint, error) {
	text, err := readSmallText(path)
	if err != nil {
		return nil, err
	}
	// readSmallText removed the blank line that the signed note format requires before the signatures.
	checkpoint, err := export.VerifyCheckpoint(strings.Replace(text, "\n— ", "\n\n— ", 1), key)
	if err != nil {
		return nil, fmt.Errorf("the checkpoint in %s is invalid: %w", path, err)
	}
	return &checkpoint, nil
}

func printVerifyReport(w io.Writer, r *audit.Report) {
	if !r.Verified {
		return
	}
	fmt.Fprintf(w, "Verified: %d decisions, %d settlements, %d changes and %d ERROR responses of %s.\n",
		r.Decisions, r.Settlements, r.Changes, r.Errors, r.Origin)
	if r.Positions.To > 0 {
		extent := "with no gaps"
		if !r.Contiguous {
			extent = "with gaps"
		}
		fmt.Fprintf(w, "Positions %d to %d, %s, as of %s.\n",
			r.Positions.From, r.Positions.To-1, extent, audit.FormatTime(r.CoversToMs))
	}
	printNotes(w, r.Caveats)
}
