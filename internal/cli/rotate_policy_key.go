package cli

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/pki"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newRotatePolicyKeyCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy-key",
		Short: "Replace the key that signs policies",
		Long: `Replace the key that signs policies.

The change must be signed by a key that the cluster currently trusts. By default, a new
policy.key replaces that key, and any other trusted keys are kept. The active policy stays
active, and no files need to be copied to the nodes.`,
		Args: cobra.NoArgs,
	}
	signerPath := cmd.Flags().String("key", "",
		"`file` of a currently trusted signing key (default: policy.key in the cluster directory)")
	publicPath := cmd.Flags().String("to", "",
		"PEM `file` of the public keys that replace all trusted keys, instead of generating a key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return app.withDirectoryAndClient(func(cluster *provision.ClusterDirectory, admin *client.Client) error {
			signer, err := cluster.ReadPolicyKey()
			if *signerPath != "" {
				signer, err = pki.ReadPolicyKey(*signerPath)
			}
			if err != nil {
				return err
			}
			keys, err := rotatePolicyKeys(cmd.Context(), cluster, admin, signer, *publicPath)
			if err != nil {
				return err
			}
			if err := cluster.CommitPolicyKeys(keys, *publicPath == ""); err != nil {
				return wrapDirectoryUpdateError(err)
			}
			fmt.Fprintf(cmd.OutOrStdout(),
				"From now on, only the keys in policy.pub can sign a policy. Back up %s again.\n", cluster.Dir)
			return nil
		})
	}
	return cmd
}

// rotatePolicyKeys replaces the cluster's trusted policy keys and returns the new set. If publicPath is empty, a
// staged key replaces signer.
func rotatePolicyKeys(
	ctx context.Context,
	cluster *provision.ClusterDirectory,
	admin *client.Client,
	signer ed25519.PrivateKey,
	publicPath string,
) (keys []ed25519.PublicKey, err error) {
	current, err := admin.PolicyKeys(ctx)
	if err != nil {
		return nil, err
	}
	if publicPath != "" {
		keys, err = pki.ReadPolicyPublicKeys(publicPath)
	} else {
		keys, err = replaceWithStagedKey(cluster, current.Keys, signer.Public().(ed25519.PublicKey))
	}
	if err != nil {
		return nil, err
	}
	next := api.PolicyKeys{Generation: current.Generation + 1}
	for _, key := range keys {
		next.Keys = append(next.Keys, key)
	}
	// The keys are already equal if an earlier run was interrupted after the cluster committed the change.
	if !slices.EqualFunc(current.Keys, next.Keys, bytes.Equal) {
		next.Signature = policy.SignRotation(keys, next.Generation, signer)
		_, err = admin.SetPolicyKeys(ctx, next)
	}
	return keys, err
}

func replaceWithStagedKey(
	cluster *provision.ClusterDirectory, current [][]byte, retired ed25519.PublicKey,
) (keys []ed25519.PublicKey, err error) {
	next, err := cluster.StagePolicyKey()
	for _, key := range current {
		if !bytes.Equal(key, retired) && !bytes.Equal(key, next) {
			keys = append(keys, key)
		}
	}
	return append(keys, next), err
}
