package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/lib/csvimport"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// maxImportedKeys is the maximum number of rows in a file that is imported with --in-parts.
const maxImportedKeys = 1_000_000

var keyColumns = []csvimport.Column{
	{Name: "tenant_id", Aliases: []string{"tenant"}, Required: true},
	{Name: "principal_id", Aliases: []string{"principal"}, Required: true},
	{Name: "secret", Aliases: []string{"key", "api_key"}},
	{Name: "secret_sha256", Aliases: []string{"sha256", "key_sha256", "api_key_sha256"}},
	{Name: "id", Aliases: []string{"key_id", "api_key_id"}},
}

func newKeyImportCommand(app *app) *cobra.Command {
	format := csvimport.Format{Columns: keyColumns, MaxRows: maxImportedKeys}
	var inBatches bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Import existing API keys from a CSV file atomically",
		Long: fmt.Sprintf(`Import existing API keys from a CSV file atomically.

The command adds up to %d keys, either all or none. If FILE is "-", it reads standard input.

The header names the columns tenant_id, principal_id, either secret or secret_sha256 (in
hexadecimal), and optionally id. Secrets are hashed locally and never sent. Importing a key
again changes nothing, and a revoked key stays revoked.

Decisions wait while keys are added, so a larger file requires --in-parts, which imports it in
batches. Every row is still validated first, but a conflict with an existing key or an outage
can then stop the import after some batches have been applied.`,
			client.MaxNewKeys),
		Example: "  quorumgate key import keys.csv",
		Args:    cobra.ExactArgs(1),
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
			file, name, err := openInput(cmd, args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			table, err := readKeyTable(file, format)
			if err != nil {
				return fmt.Errorf("%s: %w; nothing was imported", name, err)
			}
			if len(table.keys) > client.MaxNewKeys && !inBatches {
				return fmt.Errorf("%s has %d keys, and at most %d can be imported atomically; pass --in-parts",
					name, len(table.keys), client.MaxNewKeys)
			}
			counts, err := table.importKeys(cmd.Context(), admin)
			if err != nil {
				return fmt.Errorf("%s%w", name, err)
			}
			return printData(app, cmd, counts, func(w io.Writer) {
				fmt.Fprintf(w, "Keys added: %d. Already present: %d. Left revoked: %d.\n",
					counts.Added, counts.Present, counts.Revoked)
			})
		}),
	}
	cmd.Flags().BoolVar(&format.IgnoreUnknownColumns, "ignore-other-columns", false,
		"ignore unknown columns instead of rejecting the file")
	cmd.Flags().BoolVar(&inBatches, "in-parts", false,
		fmt.Sprintf("import a large file in batches of %d keys", client.MaxNewKeys))
	return cmd
}

// keyTable is the keys of a CSV file. lines[i] is the line number of keys[i].
type keyTable struct {
	keys  []client.NewKey
	lines []int
}

func readKeyTable(file io.Reader, format csvimport.Format) (*keyTable, error) {
	rows, err := csvimport.Read(file, format)
	if errors.Is(err, csvimport.ErrUnknownColumn) {
		return nil, fmt.Errorf("%w; if every row is an active key, pass --ignore-other-columns", err)
	}
	if err != nil {
		return nil, err
	}
	table := &keyTable{}
	for _, row := range rows {
		key, err := parseKeyRow(row.Cells)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", row.Line, err)
		}
		table.keys, table.lines = append(table.keys, key), append(table.lines, row.Line)
	}
	return table, nil
}

// parseKeyRow converts cells, which are in the order of keyColumns, to a key.
func parseKeyRow(cells []string) (key client.NewKey, err error) {
	key = client.NewKey{TenantID: cells[0], PrincipalID: cells[1], ID: cells[4]}
	secret := cells[2]
	if key.SecretSHA256, err = resolveSecretDigest(secret, strings.ToLower(cells[3])); err != nil {
		return key, err
	}
	if key.ID == "" {
		// The ID is derived from the row, so that importing the row again is idempotent.
		key.ID = "key_" + client.SecretSHA256(key.TenantID + "\x00" + key.PrincipalID + "\x00" + key.SecretSHA256)[:16]
	}
	fields := [...][2]string{{"tenant_id", key.TenantID}, {"principal_id", key.PrincipalID}, {"id", key.ID}}
	for _, field := range fields {
		if err := policy.CheckIdentifier(field[1]); err != nil {
			return key, fmt.Errorf("%s %w", field[0], err)
		}
		if client.SecretSHA256(field[1]) == key.SecretSHA256 {
			return key, fmt.Errorf("%s is the secret itself, and would be stored and shown in plain text", field[0])
		}
	}
	return key, nil
}

func resolveSecretDigest(secret, digest string) (string, error) {
	decoded, err := hex.DecodeString(digest)
	switch {
	case secret == "" && digest == "":
		return "", errors.New("there is neither a secret nor a secret_sha256")
	case digest != "" && (err != nil || len(decoded) != sha256.Size):
		return "", errors.New("secret_sha256 must be 64 hex digits")
	case secret == "":
		return digest, nil
	case strings.Contains(secret, "...") || strings.Contains(secret, "***") || strings.ContainsAny(secret, "…•"):
		return "", errors.New("secret is masked; export whole keys, or their SHA-256 digests as secret_sha256")
	case strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("secret contains a space or a character that is not printable ASCII")
	case digest != "" && digest != client.SecretSHA256(secret):
		return "", errors.New("secret_sha256 is not the SHA-256 digest of secret")
	}
	return client.SecretSHA256(secret), nil
}

// quotedKeyIDPattern matches the key IDs in an error message from the cluster.
var quotedKeyIDPattern = regexp.MustCompile(`key (?:id )?("(?:[^"\\]|\\.)*")`)

// importKeys adds the keys in batches of client.MaxNewKeys. The caller must prefix an error with the file name,
// without a separator.
func (t *keyTable) importKeys(ctx context.Context, admin *client.Client) (total client.KeysAdded, err error) {
	for start := 0; start < len(t.keys); start += client.MaxNewKeys {
		end := min(start+client.MaxNewKeys, len(t.keys))
		counts, err := admin.AddKeys(ctx, t.keys[start:end])
		if err != nil {
			state := "nothing was imported"
			if client.MayHaveCharged(err) {
				state = "importing the file again is safe"
			} else if start > 0 {
				state = fmt.Sprintf("only the keys above line %d were imported, and importing the file again is safe",
					t.lines[start])
			}
			return total, fmt.Errorf("%s: %w; %s", t.formatLinesForError(err), err, state)
		}
		counts.Added += total.Added
		counts.Present += total.Present
		counts.Revoked += total.Revoked
		total = counts
	}
	return total, nil
}

// formatLinesForError returns ", line N" for each of the first few keys whose ID appears in rejection.
func (t *keyTable) formatLinesForError(rejection error) (lines string) {
	namedIDs := map[string]bool{}
	for _, match := range quotedKeyIDPattern.FindAllStringSubmatch(rejection.Error(), -1) {
		id, _ := strconv.Unquote(match[1]) // On error, id is empty and matches no key.
		namedIDs[id] = true
	}
	const maxLinesShown = 5
	for i, shown := 0, 0; i < len(t.keys) && shown < maxLinesShown; i++ {
		if namedIDs[t.keys[i].ID] {
			lines += fmt.Sprintf(", line %d", t.lines[i])
			shown++
		}
	}
	return lines
}
