package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// digestFlag is a flag value that accepts an identifier and stores its SHA-256 digest.
type digestFlag string

func (d *digestFlag) Type() string   { return "id" }
func (d *digestFlag) String() string { return string(*d) }

func (d *digestFlag) Set(identifier string) error {
	*d = digestFlag(fsm.ComputeDigest(identifier).String())
	return policy.CheckIdentifier(identifier)
}

func addFilterFlags(cmd *cobra.Command, filter *api.EvidenceFilter) {
	addTimeFlags(cmd, filter)
	cmd.Flags().Var((*digestFlag)(&filter.TenantIDSHA256), "tenant", "include only this tenant's records")
	cmd.Flags().Var((*digestFlag)(&filter.PrincipalIDSHA256), "principal",
		"include only this principal's records, in any tenant unless --tenant is set")
}

func newEvidenceExportCommand(app *app) *cobra.Command {
	var filter api.EvidenceFilter
	var output, name string
	var follow, offline bool
	var configPath *string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Export the ledger and the nodes' ERROR responses as JSON Lines",
		Long: `Export the ledger and the nodes' ERROR responses as JSON Lines.

The export includes the signed checkpoints that "quorumgate evidence verify" needs. By default,
the command requires a node that has a quorum.

With --offline, it reads the data directory of a stopped node instead, and needs neither a
running cluster nor a token. Run it on the node's host, with the same settings as "quorumgate
serve".

With --follow, it keeps appending new records to an archive file, and a later run resumes where
the previous one stopped.`,
		Example: `  quorumgate evidence export --since 24h --tenant acme --output acme.jsonl
  quorumgate evidence export --follow --output archive.jsonl
  quorumgate evidence export --offline --config n1/config.yaml --output n1.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case follow && output == "":
				return errors.New("--follow needs --output, next to which it saves its position")
			case follow && filter.UntilMs != 0:
				return errors.New("--follow cannot be combined with --until")
			case !follow && name != "":
				return errors.New("--name requires --follow")
			case follow && offline:
				return errors.New("--follow needs a running cluster, so it cannot be combined with --offline")
			case !offline && (cmd.Flags().Changed("config") || cmd.Flags().Changed("data-dir")):
				return errors.New("--config and --data-dir require --offline")
			case offline:
				return exportOffline(cmd, *configPath, filter, output)
			}
			return app.withExporter(cmd, "exporting", func(e *audit.Exporter) error {
				e.Filter = filter
				if follow {
					fmt.Fprintf(cmd.ErrOrStderr(), "Following into %s until interrupted.\n", output)
					return e.Follow(cmd.Context(), output, cmp.Or(name, filepath.Base(output)))
				}
				return writeExport(cmd, output, func(w io.Writer) error { return e.Export(cmd.Context(), w) })
			})
		},
	}
	addFilterFlags(cmd, &filter)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `file` instead of standard output")
	cmd.Flags().BoolVar(&follow, "follow", false, "keep appending new records; resume the archive if it exists")
	cmd.Flags().StringVar(&name, "name", "", "name of the archive in \"quorumgate status\" (default: the file name)")
	cmd.Flags().BoolVar(&offline, "offline", false, "read the data directory of a stopped node instead of the cluster")
	configPath = addConfigFlag(cmd)
	addDataDirFlag(cmd)
	cmd.Flags().Bool("json", false, "has no effect; an export is always JSON Lines")
	return cmd
}

// writeExport runs export on standard output or, if path is set, on a new file. It leaves no truncated file.
func writeExport(cmd *cobra.Command, path string, export func(io.Writer) error) error {
	if path == "" {
		return export(cmd.OutOrStdout())
	}
	file, err := createExportFile(path)
	if err != nil {
		return err
	}
	exportErr := export(file)
	if err = errors.Join(file.Sync(), file.Close()); err != nil ||
		exportErr != nil && !errors.Is(exportErr, audit.ErrIncomplete) {
		return errors.Join(exportErr, err, os.Remove(path))
	}
	return exportErr
}
