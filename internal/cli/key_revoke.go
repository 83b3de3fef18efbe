package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	maxKeyIDFileBytes = 256 << 20
	// maxListedUnknownIDs limits the length of the error message when the wrong file is passed.
	maxListedUnknownIDs = 20
)

// keyIDList is key ids with the argument or line number of each. Errors name that
// number and not the id, which may be a secret that was given by mistake.
type keyIDList struct {
	ids     []string
	numbers []int
	// numberUnit is "argument", or a file's name and "line".
	numberUnit string
}

func newKeyRevokeCommand(app *app) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "revoke ID...",
		Short: "Permanently revoke API keys on every node",
		Long: fmt.Sprintf(`Permanently revoke API keys on every node.

ID is the key ID that "quorumgate key list" shows, not the secret.

Keys are revoked in batches of %d. An unknown ID makes the command fail, but only after all
other keys have been revoked.`,
			client.MaxRevokedKeys),
		Example: "  quorumgate key revoke key_A key_B\n  quorumgate key revoke --file leaked-ids.txt",
		Args: cobra.MatchAll(rejectEmptyArguments, func(_ *cobra.Command, args []string) error {
			if (len(args) == 0) == (path == "") {
				return errors.New("pass either key IDs or --file")
			}
			return nil
		}),
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
			if len(args) == 1 {
				return revokeOneKey(app, cmd, admin, args[0])
			}
			list, err := readKeyIDs(cmd, path, args)
			if err != nil {
				return fmt.Errorf("%w; nothing was revoked", err)
			}
			return revokeManyKeys(app, cmd, admin, list)
		}),
	}
	cmd.Flags().StringVar(&path, "file", "", "read key IDs from this `file`, one per line; - is standard input")
	return cmd
}

func revokeOneKey(app *app, cmd *cobra.Command, admin *client.Client, id string) error {
	key, err := admin.RevokeKey(cmd.Context(), id)
	if err != nil {
		return err
	}
	return printData(app, cmd, key, func(w io.Writer) {
		fmt.Fprintf(w, "Key %q of principal %q of tenant %q is revoked.\n", key.ID, key.PrincipalID, key.TenantID)
	})
}

func readKeyIDs(cmd *cobra.Command, path string, args []string) (*keyIDList, error) {
	list := &keyIDList{numberUnit: "argument"}
	if path != "" {
		text, name, err := readInput(cmd, path, maxKeyIDFileBytes)
		if err != nil {
			return nil, err
		}
		if len(text) > maxKeyIDFileBytes {
			return nil, fmt.Errorf("%s exceeds the limit of %d MiB", name, maxKeyIDFileBytes>>20)
		}
		list.numberUnit = name + ", line"
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
			args = append(args, strings.TrimSpace(line))
		}
	}
	for i, id := range args {
		if id == "" {
			continue
		}
		if err := policy.CheckIdentifier(id); err != nil {
			return nil, fmt.Errorf("%s %d: the key id %w", list.numberUnit, i+1, err)
		}
		list.ids, list.numbers = append(list.ids, id), append(list.numbers, i+1)
	}
	if len(list.ids) == 0 {
		return nil, errors.New("--file contains no key id")
	}
	return list, nil
}

func revokeManyKeys(app *app, cmd *cobra.Command, admin *client.Client, list *keyIDList) error {
	var total client.KeysRevoked
	sentCount := 0
	for ids := range slices.Chunk(list.ids, client.MaxRevokedKeys) {
		batch, err := admin.RevokeKeys(cmd.Context(), ids)
		if err != nil {
			return fmt.Errorf("after %d of %d key ids: %w", sentCount, len(list.ids), err)
		}
		total.Revoked += batch.Revoked
		total.AlreadyRevoked += batch.AlreadyRevoked
		for _, index := range batch.UnknownIndexes {
			total.UnknownIndexes = append(total.UnknownIndexes, sentCount+index)
		}
		total.ChangedAtMs, sentCount = batch.ChangedAtMs, sentCount+len(ids)
	}
	unknownCount := len(total.UnknownIndexes)
	err := printData(app, cmd, total, func(w io.Writer) {
		fmt.Fprintf(w, "Keys revoked: %d. Already revoked: %d. Unknown: %d.\n",
			total.Revoked, total.AlreadyRevoked, unknownCount)
	})
	if err != nil || unknownCount == 0 {
		return err
	}
	var numbers []string
	for _, index := range total.UnknownIndexes[:min(unknownCount, maxListedUnknownIDs)] {
		numbers = append(numbers, fmt.Sprint(list.numbers[index]))
	}
	if unknownCount > maxListedUnknownIDs {
		numbers = append(numbers, fmt.Sprintf("and %d more", unknownCount-maxListedUnknownIDs))
	}
	return fmt.Errorf("%s %s: there is no key with that id", list.numberUnit, strings.Join(numbers, ", "))
}

func newKeyPurgeCommand(app *app) *cobra.Command {
	var tenantID string
	var minAge time.Duration
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Delete revoked API keys so that they no longer count toward the key limit",
		Long: `Delete revoked API keys so that they no longer count toward the key limit.

The IDs of purged keys can be used again. Only the digest of each secret is kept, so that an
import cannot make it valid again. The cluster keeps the digests of the last 2,000,000 purged
keys.`,
		Example: "  quorumgate key purge --older-than 90d",
		Args:    cobra.NoArgs,
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, _ []string) error {
			if tenantID == "" && cmd.Flags().Changed("tenant") {
				return errors.New("--tenant is empty")
			}
			purgedCount, err := admin.PurgeKeys(cmd.Context(), tenantID, minAge)
			if err != nil && purgedCount == 0 {
				return err
			}
			return cmp.Or(err, printData(app, cmd, map[string]int{"purged": purgedCount}, func(w io.Writer) {
				fmt.Fprintf(w, "Keys purged: %d.\n", purgedCount)
			}))
		}),
	}
	cmd.Flags().StringVar(&tenantID, "tenant", "", "purge only this `tenant`'s keys")
	cmd.Flags().DurationVar(&minAge, "older-than", 0, "purge only keys that were revoked at least this `duration` ago")
	return cmd
}
