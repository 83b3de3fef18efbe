package provision

import (
	"crypto/ed25519"
	"os"

	"github.com/quorumgate/quorumgate/internal/pki"
)

// StagePolicyKey generates a policy signing key in a staging file and returns its public key. Repeated calls
// return the same key until CommitPolicyKeys activates it.
func (c *ClusterDirectory) StagePolicyKey() (ed25519.PublicKey, error) {
	const file = policyKeyFile + stagedSuffix
	if !fileExists(c.resolvePath(file)) {
		_, privatePEM, err := pki.NewSigningKey()
		if err == nil {
			err = createFiles(c.Dir, []fileEntry{{file, secretMode, privatePEM}})
		}
		if err != nil {
			return nil, err
		}
	}
	key, err := pki.ReadPolicyKey(c.resolvePath(file))
	if err != nil {
		return nil, err
	}
	return key.Public().(ed25519.PublicKey), nil
}

// CommitPolicyKeys writes keys, which the cluster now trusts, to every policy.pub. If useStagedKey is true, the
// key from StagePolicyKey replaces policy.key.
func (c *ClusterDirectory) CommitPolicyKeys(keys []ed25519.PublicKey, useStagedKey bool) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		text, err := pki.EncodePublicKeys(keys)
		if err == nil {
			err = next.replaceSharedFile(fileEntry{policyPubkeyFile, publicMode, text})
		}
		if err != nil || !useStagedKey {
			return err
		}
		return os.Rename(c.resolvePath(policyKeyFile+stagedSuffix), c.resolvePath(policyKeyFile))
	})
}
