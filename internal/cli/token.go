package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newTokenCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Add, list, rotate and revoke API tokens",
		Long: `Add, list, rotate and revoke API tokens.

An API token authenticates a gateway, a tool or an administrator to the cluster. For the keys of
end clients, see "quorumgate key".`,
	}
	cmd.AddCommand(newTokenAddCommand(app), newTokenListCommand(app), newTokenRotateCommand(app),
		newTokenRevokeCommand(app))
	return cmd
}

// withDirectoryAndClient calls run with the cluster directory and a client that has the admin token.
func (a *app) withDirectoryAndClient(run func(*provision.ClusterDirectory, *client.Client) error) error {
	cluster, err := a.openClusterDirectory()
	if err != nil {
		return err
	}
	admin, err := a.newAdminClient()
	if err != nil {
		return err
	}
	defer admin.Close()
	return run(cluster, admin)
}

// tokenEdit is the cluster's current copy of a token, with the directory and client needed to change it.
type tokenEdit struct {
	// Token.Role is empty if the cluster has no token with that name.
	api.Token
	directory *provision.ClusterDirectory
	admin     *client.Client
}

// attachTokenEdit sets cmd to run edit on the token named by its argument and print the returned message. It
// returns cmd.
func attachTokenEdit(
	app *app, cmd *cobra.Command, edit func(context.Context, *tokenEdit) (string, error),
) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return app.withDirectoryAndClient(func(cluster *provision.ClusterDirectory, admin *client.Client) error {
			list, err := admin.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			e := &tokenEdit{api.Token{Name: args[0]}, cluster, admin}
			if i := slices.IndexFunc(list.Tokens, func(t api.Token) bool { return t.Name == e.Name }); i >= 0 {
				e.Token = list.Tokens[i]
			}
			outcome, err := edit(cmd.Context(), e)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), outcome)
			}
			return err
		})
	}
	return cmd
}

func (e *tokenEdit) newNotFoundError() error {
	return fmt.Errorf(`there is no token named %q; "quorumgate token list" shows them`, e.Name)
}

// addSecret adds a new secret to the token in the cluster, and then stores it in the token's file.
func (e *tokenEdit) addSecret(ctx context.Context) error {
	digest, err := e.directory.StageToken(e.Name)
	if err != nil {
		return err
	}
	if !slices.Contains(e.SHA256, digest) {
		e.SHA256 = append(e.SHA256, digest)
	}
	if _, err := e.admin.SetToken(ctx, e.Token); err != nil {
		return err
	}
	return wrapDirectoryUpdateError(e.directory.CommitToken(config.Token{Name: e.Name, Role: e.Role, SHA256: digest}))
}

func newTokenAddCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Create an API token, which is valid on every node immediately",
	}
	role := cmd.Flags().String("role", api.TokenGateway, "role of the token: "+strings.Join(api.TokenRoles, ", "))
	return attachTokenEdit(app, cmd, func(ctx context.Context, e *tokenEdit) (string, error) {
		path := e.directory.TokenPath(e.Name)
		if !slices.Contains(api.TokenRoles, *role) {
			return "", fmt.Errorf("--role is %q; it must be one of %s", *role, strings.Join(api.TokenRoles, ", "))
		}
		if e.Role != "" && !e.directory.HasStagedToken(e.Name, e.SHA256) {
			return "", fmt.Errorf(
				`there is already a token named %s; "quorumgate token rotate %[1]s" gives it a new secret`, e.Name)
		}
		if _, err := os.Stat(path); err == nil {
			return "", fmt.Errorf("%s already exists and is never overwritten", path)
		}
		e.Role = *role
		return fmt.Sprintf("Wrote the %s token %s to %s.", e.Role, e.Name, path), e.addSecret(ctx)
	})
}

func newTokenRotateCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Generate a new secret for a token; the old one stays valid until --finish",
	}
	finish := cmd.Flags().Bool("finish", false, "revoke every secret except the one in the token's file")
	return attachTokenEdit(app, cmd, func(ctx context.Context, e *tokenEdit) (string, error) {
		path := e.directory.TokenPath(e.Name)
		if e.Role == "" {
			return "", e.newNotFoundError()
		}
		if !*finish {
			return fmt.Sprintf("Wrote a new secret to %s. Once every client has it, revoke the old one:\n\n"+
				"  quorumgate --cluster %s token rotate %s --finish",
				path, quoteForShell(e.directory.Dir), e.Name), e.addSecret(ctx)
		}
		text, err := e.directory.ReadToken(e.Name)
		if err != nil {
			return "", err
		}
		digest := provision.HashToken(text)
		if len(e.SHA256) == 0 || e.SHA256[len(e.SHA256)-1] != digest {
			return "", fmt.Errorf("%s does not contain the token's newest secret; "+
				"finish with the cluster directory that began the rotation", path)
		}
		e.SHA256 = []string{digest}
		_, err = e.admin.SetToken(ctx, e.Token)
		return fmt.Sprintf("Only the secret in %s works now.", path), err
	})
}

func newTokenRevokeCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token on every node immediately, and delete its file",
	}
	return attachTokenEdit(app, cmd, func(ctx context.Context, e *tokenEdit) (string, error) {
		// If an earlier revocation was interrupted, the cluster no longer has the token but the directory still
		// lists it.
		if e.Role == "" &&
			!slices.ContainsFunc(e.directory.Tokens, func(t config.Token) bool { return t.Name == e.Name }) {
			return "", e.newNotFoundError()
		}
		adminSecret, err := e.directory.ReadAdminToken()
		if err == nil && slices.Contains(e.SHA256, provision.HashToken(adminSecret)) {
			return "", fmt.Errorf("%s is the token that commands use with this cluster directory; "+
				"rotate it, or revoke it with another administrator's directory", e.Name)
		}
		if _, err := e.admin.RevokeToken(ctx, e.Name); err != nil {
			return "", err
		}
		return fmt.Sprintf("Revoked the token %s.", e.Name), wrapDirectoryUpdateError(e.directory.DeleteToken(e.Name))
	})
}

func newTokenListCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the API tokens and their roles",
		Args:  cobra.NoArgs,
	}
	app.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return app.withDirectoryAndClient(func(_ *provision.ClusterDirectory, admin *client.Client) error {
			list, err := admin.Tokens(cmd.Context())
			if err != nil {
				return err
			}
			rows := [][]string{{"TOKEN", "ROLE", "SECRETS"}}
			for _, token := range list.Tokens {
				secrets := fmt.Sprint(len(token.SHA256))
				if len(token.SHA256) > 1 {
					secrets += " (rotation not finished)"
				}
				rows = append(rows, []string{token.Name, token.Role, secrets})
			}
			return printData(app, cmd, list, func(w io.Writer) { printTable(w, rows) })
		})
	}
	return cmd
}
