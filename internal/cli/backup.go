package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/cluster/backup"
	"github.com/quorumgate/quorumgate/internal/lib/disk"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newBackupCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Back up the cluster's state, or create a new cluster from a backup",
	}
	cmd.AddCommand(newBackupSaveCommand(app), newBackupInspectCommand(app), newBackupRecoverCommand(app),
		newBackupRestoreCommand(app))
	return cmd
}

func newBackupSaveCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Save a backup of a running cluster",
		Args:  cobra.ExactArgs(1),
	}
	app.addJSONFlag(cmd)
	cmd.RunE = app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
		return writeBackup(app, cmd, args[0], func(out io.Writer) error { return admin.Backup(cmd.Context(), out) })
	})
	return cmd
}

func newBackupRecoverCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover FILE --config NODE_CONFIG",
		Short: "Create a backup from a stopped node's disk after a permanent loss of quorum",
		Long: `Create a backup from a stopped node's disk after a permanent loss of quorum.

The backup contains the node's snapshot and every log entry after it. The node's data remains
usable. Run this command on the node's host, with the same settings as "quorumgate serve".`,
		Args: cobra.ExactArgs(1),
	}
	app.addJSONFlag(cmd)
	path := addConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := loadSettings(cmd, *path)
		if err != nil {
			return err
		}
		return writeBackup(app, cmd, args[0], func(out io.Writer) error {
			return cluster.RecoverBackup(settings.DataDir,
				backup.Header{ClusterID: settings.ClusterID, Node: settings.Name}, out)
		})
	}
	addDataDirFlag(cmd)
	return cmd
}

// writeBackup calls write on a temporary file, verifies the result, and only then renames it to path.
func writeBackup(app *app, cmd *cobra.Command, path string, write func(io.Writer) error) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s already exists and is never overwritten", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // Cleanup only removes an incomplete file.
	// The file may share a disk with a running node, so it is synced in small steps to avoid stalling that node.
	if err := write(&disk.IncrementalSyncWriter{File: file.File}); err != nil {
		return err
	}
	backupFile, err := backup.Inspect(file.Name())
	if err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return printBackup(app, cmd, backupFile)
}

func newBackupInspectCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Verify a backup file and print a summary of its contents",
		Args:  cobra.ExactArgs(1),
	}
	app.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		backupFile, err := backup.Inspect(args[0])
		if err != nil {
			return err
		}
		return printBackup(app, cmd, backupFile)
	}
	return cmd
}

func printBackup(app *app, cmd *cobra.Command, backupFile *backup.Backup) error {
	summary := backupFile.Summary()
	return printData(app, cmd, summary, func(w io.Writer) {
		source := "saved by " + summary.Node
		if summary.Recovered {
			source = "recovered from the disk of " + summary.Node
		}
		printTable(w, [][]string{
			{"Cluster", summary.ClusterID + ", " + source},
			{"State as of", time.UnixMilli(summary.AsOfMs).UTC().Format(time.RFC3339)},
			{"Policy version", fmt.Sprint(summary.PolicyVersion)},
			{
				"Contents",
				fmt.Sprintf("%d buckets, %d request ids, %d entitlements, %d API keys",
					summary.Buckets, summary.Requests, summary.Entitlements, summary.APIKeys),
			},
			{"Ledger size", fmt.Sprintf("%d evidence records", summary.Records)},
			{"File", fmt.Sprintf("%d bytes, SHA-256 %s", summary.SizeBytes, summary.SHA256)},
		})
	})
}

func newBackupRestoreCommand(app *app) *cobra.Command {
	var flags initFlags
	cmd := &cobra.Command{
		Use:   "restore FILE --cluster NEW_DIRECTORY --node NAME=HOST:PORT ...",
		Short: "Create a new cluster that starts from a backup",
		Long: `Create a new cluster that starts from a backup.

This command works like "quorumgate init", except that the cluster starts with the state in the
backup. The cluster has a new ID and new keys, so no node or gateway can mistake it for the old
one. The tokens "admin" and "gateway" are replaced, and all other tokens remain valid.

Everything that happened after the backup is lost: callers regain the quota that they consumed
since then, and later changes are undone, including revocations.`,
		Args: cobra.ExactArgs(1),
	}
	flags.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		backupFile, err := backup.Inspect(args[0])
		if err != nil {
			return err
		}
		options, err := flags.buildOptions(app.resolveClusterPath())
		if err != nil {
			return err
		}
		options.BackupPath = args[0]
		if err := provision.InitClusterDirectory(options); err != nil {
			return err
		}
		restored, err := app.openClusterDirectory()
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		printNewNodes(w, restored)
		fmt.Fprintf(w, "\nThey start from the state of %s as of %s.\n"+
			"Callers regain the quota that they consumed after that. Repeat later changes, especially revocations.\n",
			backupFile.ClusterID, time.UnixMilli(backupFile.Summary().AsOfMs).UTC().Format(time.RFC3339))
		printSecurityAdvice(w, restored)
		return nil
	}
	return cmd
}
