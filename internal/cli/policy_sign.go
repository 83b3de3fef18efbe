package cli

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/pki"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const signingKeyUsage = "sign with the private key in this `file` (default: policy.key in the cluster directory)"

func newPolicySignCommand(app *app) *cobra.Command {
	var keyPath, outputPath string
	cmd := &cobra.Command{
		Use:     "sign FILE",
		Short:   "Validate a policy and print it as a signed envelope",
		Example: "  quorumgate policy sign policy.yaml --key signing.key --output policy.signed.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := readPolicyFile(cmd, args[0])
			if err != nil {
				return err
			}
			envelope, err := app.signPolicy(file, keyPath)
			if err != nil {
				return err
			}
			if outputPath == "" || outputPath == "-" {
				_, err = cmd.OutOrStdout().Write(envelope)
				return err
			}
			if old, _ := os.ReadFile(outputPath); len(old) > 0 && !policy.IsEnvelope(old) {
				return fmt.Errorf("%s exists and is not an envelope, so it is not replaced", outputPath)
			}
			return renameio.WriteFile(outputPath, envelope, 0o644)
		},
	}
	cmd.Flags().StringVar(&keyPath, "key", "", signingKeyUsage)
	cmd.Flags().StringVarP(&outputPath, "output", "o", "",
		"write the envelope to this `file` instead of standard output")
	return cmd
}

// signPolicy signs file with the key at keyPath. It rejects an envelope, because the signer may not have reviewed
// the encoded policy inside it.
func (a *app) signPolicy(file policyFile, keyPath string) ([]byte, error) {
	if file.envelope != nil {
		return nil, errors.New("the file is already a signed envelope; only an unsigned policy can be signed")
	}
	key, err := a.readSigningKey(keyPath)
	if err != nil {
		return nil, err
	}
	return policy.Sign(file.text, key)
}

func (a *app) readSigningKey(path string) (ed25519.PrivateKey, error) {
	if path != "" {
		return pki.ReadPolicyKey(path)
	}
	cluster, err := a.openClusterDirectory()
	if err != nil {
		return nil, err
	}
	key, err := cluster.ReadPolicyKey()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf(`%w; pass --key, or run "quorumgate policy sign" where the key is and apply its envelope`, err)
	}
	return key, err
}

func newPolicyKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen NAME",
		Short: "Generate a policy signing key in NAME.key and its public key in NAME.pub",
		Long: `Generate a policy signing key in NAME.key and its public key in NAME.pub.

Use this command to keep the signing key outside the cluster directory. Existing files are never
overwritten.`,
		Example: `  quorumgate policy keygen signing
  quorumgate init --policy-pubkey signing.pub --node ...`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), rejectEmptyArguments),
		RunE: func(cmd *cobra.Command, args []string) error {
			privatePath, publicPath := args[0]+".key", args[0]+".pub"
			public, private, err := ed25519.GenerateKey(nil)
			if err != nil {
				return err
			}
			if err := createKeyFile(privatePath, 0o600, policy.EncodePrivateKey, private); err != nil {
				return err
			}
			if err := createKeyFile(publicPath, 0o644, policy.EncodePublicKey, public); err != nil {
				return errors.Join(err, os.Remove(privatePath))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, which is secret, and %s. The key id is %s.\n",
				privatePath, publicPath, policy.KeyID(public))
			return err
		},
	}
}

func createKeyFile[Key ~[]byte](path string, mode fs.FileMode, encode func(Key) ([]byte, error), key Key) error {
	text, err := encode(key)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}
