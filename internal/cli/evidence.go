package cli

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func newEvidenceCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evidence",
		Short: "Export, search, verify and reconcile the record of every decision",
		Long: `Export, search, verify and reconcile the record of every decision.

Every node stores each decision and each administrative change in a signed, append-only ledger.
These records are called the evidence.`,
	}
	cmd.AddCommand(newEvidenceExportCommand(app), newEvidenceShowCommand(app), newEvidenceVerifyCommand(app),
		newEvidenceReconcileCommand(app), newEvidenceManifestCommand(app), newEvidenceCheckpointCommand(app),
		newEvidenceForgetCommand(app))
	return cmd
}

func newEvidenceCheckpointCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoint",
		Short: "Print the signed root hash of the ledger",
		Long: `Print the signed root hash of the ledger.

The output is a checkpoint in the C2SP format. Store it where the cluster's operators cannot
modify it. "quorumgate evidence verify --checkpoint" can then prove that the ledger was not
rewritten or truncated.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, err := app.readLedgerPublicKey("")
			if err != nil {
				return err
			}
			return app.withExporter(cmd, "", func(e *audit.Exporter) error {
				checkpoint, err := audit.FetchLatestCheckpoint(cmd.Context(), e.Ledgers, key)
				if err != nil {
					return err
				}
				return printData(app, cmd, map[string]string{"checkpoint": checkpoint},
					func(w io.Writer) { fmt.Fprint(w, checkpoint) })
			})
		},
	}
	app.addJSONFlag(cmd)
	return cmd
}

func newEvidenceForgetCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "forget NAME",
		Short: "Stop the warnings about an archive that is no longer being exported",
		Long: `Stop the warnings about an archive that is no longer being exported.

Nodes track the position of each archive that "quorumgate evidence export --follow" writes, and
warn when it falls behind. This command removes the archive NAME from every node's list.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			return app.withExporter(cmd, "", func(e *audit.Exporter) (err error) {
				for _, ledger := range e.Ledgers {
					err = errors.Join(err, ledger.ForgetFollower(cmd.Context(), args[0]))
				}
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "No node tracks the archive %q now.\n", args[0])
				}
				return err
			})
		},
	}
}

// withExporter calls run with an exporter for the cluster's ledgers. title prefixes its progress messages.
func (a *app) withExporter(cmd *cobra.Command, title string, run func(*audit.Exporter) error) error {
	admin, err := a.newAdminClient()
	if err != nil {
		return err
	}
	defer admin.Close()
	return run(&audit.Exporter{
		Ledgers: admin.Ledgers(), Progress: newProgressReporter(cmd, title, "records").report,
		Warn: func(warning string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning) },
	})
}

// readLedgerPublicKey reads the key from path, or from the cluster directory if path is empty.
func (a *app) readLedgerPublicKey(path string) (ed25519.PublicKey, error) {
	if path == "" {
		cluster, err := a.openClusterDirectory()
		if err != nil {
			return nil, err
		}
		return cluster.ReadLedgerPublicKey()
	}
	text, err := readSmallText(path)
	if err != nil {
		return nil, err
	}
	key, err := policy.ParsePublicKey([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// timeFlag is a flag value that stores a Unix time in milliseconds. Zero means that the flag is not set.
type timeFlag int64

func (t *timeFlag) Type() string { return "time" }

func (t *timeFlag) String() string {
	if *t == 0 {
		return ""
	}
	return audit.FormatTime(int64(*t))
}

func (t *timeFlag) Set(text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.Parse(time.DateOnly, text)
	}
	if ago, agoErr := config.ParseDuration(text); agoErr == nil && ago >= 0 {
		at, err = time.Now().Add(-ago), nil
	}
	if err != nil {
		return errors.New("expected an RFC 3339 time such as 2027-01-31T09:00:00Z, a UTC date such as 2027-01-31, " +
			"or a duration before now such as 90m or 7d")
	}
	*t = timeFlag(max(1, at.UnixMilli()))
	return nil
}

// addTimeFlags adds --since and --until, and sets cmd.PreRunE to validate their order.
func addTimeFlags(cmd *cobra.Command, filter *api.EvidenceFilter) {
	cmd.Flags().Var((*timeFlag)(&filter.SinceMs), "since",
		"start time: RFC 3339, a UTC date, or a duration before now such as 90m")
	cmd.Flags().Var((*timeFlag)(&filter.UntilMs), "until", "end time, in the same formats as --since")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if filter.UntilMs != 0 && filter.UntilMs <= filter.SinceMs {
			return errors.New("--until must be later than --since")
		}
		return nil
	}
}

func printNotes(w io.Writer, limits []string) {
	for _, limit := range limits {
		fmt.Fprintln(w, "Note:", limit)
	}
}

// createExportFile creates a file that only its owner can read. It fails if path exists, so that evidence is never
// overwritten.
func createExportFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil, fmt.Errorf("%s exists, and evidence is never overwritten; name a new file", path)
	}
	return file, err
}

// addExportFlag adds --export, which selects exported files as the source of the evidence.
func addExportFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVar(paths, "export", nil,
		"read the evidence from this `file` instead of the cluster (repeatable, oldest first)")
}
