package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
)

func newKeyCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Manage the API keys of end clients",
		Long: `Manage the API keys of end clients.

An end client sends an API key to identify itself to /v1/gate. Each key belongs to one principal
of one tenant, and all keys of a principal share that principal's quota. The cluster receives
only the SHA-256 digest of a key's secret.`,
	}
	for _, sub := range []*cobra.Command{
		newKeyCreateCommand(app), newKeyListCommand(app), newKeyRevokeCommand(app), newKeyPurgeCommand(app),
		newKeyImportCommand(app),
	} {
		app.addJSONFlag(sub)
		cmd.AddCommand(sub)
	}
	return cmd
}

func newKeyCreateCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "create TENANT PRINCIPAL",
		Short: "Create an API key and print its secret",
		Long: `Create an API key and print its secret.

The secret cannot be retrieved later. It is the only text written to standard output, so a
script can capture it.`,
		Example: "  KEY=$(quorumgate key create acme alice)",
		Args:    cobra.MatchAll(cobra.ExactArgs(2), rejectEmptyArguments),
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
			key, err := admin.CreateKey(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return printData(app, cmd, key, func(w io.Writer) {
				fmt.Fprintf(cmd.ErrOrStderr(),
					"Created %s for principal %q of tenant %q. Its secret is shown only now:\n", key.ID,
					key.PrincipalID, key.TenantID)
				fmt.Fprintln(w, key.Secret)
			})
		}),
	}
}

func newKeyListCommand(app *app) *cobra.Command {
	var tenantID string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List API keys, including revoked ones",
		Args:  cobra.NoArgs,
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, _ []string) error {
			if tenantID == "" && cmd.Flags().Changed("tenant") {
				return errors.New("--tenant is empty")
			}
			var keys []client.Key
			for key, err := range admin.Keys(cmd.Context(), tenantID) {
				if err != nil {
					return err
				}
				keys = append(keys, key)
			}
			return printData(app, cmd, map[string][]client.Key{"keys": keys}, func(w io.Writer) {
				rows := [][]string{{"ID", "TENANT", "PRINCIPAL", "CREATED", "REVOKED"}}
				for _, key := range keys {
					rows = append(
						rows,
						[]string{
							key.ID,
							key.TenantID,
							key.PrincipalID,
							formatOptionalTime(key.CreatedAtMs),
							formatOptionalTime(key.RevokedAtMs),
						},
					)
				}
				printTable(w, rows)
			})
		}),
	}
	cmd.Flags().StringVar(&tenantID, "tenant", "", "list only this `tenant`'s keys")
	return cmd
}

func formatOptionalTime(atMs int64) string {
	if atMs == 0 {
		return "-"
	}
	return time.UnixMilli(atMs).UTC().Format(time.RFC3339)
}
