package provision

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"

	"github.com/quorumgate/quorumgate/internal/config"
)

// generateTokenSecret returns a random secret. Its prefix lets secret scanners recognize it.
func generateTokenSecret() string { return "qg_" + rand.Text() + rand.Text() }

// HashToken returns the hexadecimal SHA-256 digest of secret. The cluster stores only this digest.
func HashToken(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(digest[:])
}

// generateToken generates a secret, and returns the token's setting and the file that stores the secret.
func generateToken(name, role string) (config.Token, fileEntry) {
	secret := generateTokenSecret()
	token := config.Token{Name: name, Role: role, SHA256: HashToken(secret)}
	return token, fileEntry{name + tokenSuffix, secretMode, []byte(secret + "\n")}
}

// StageToken generates a secret for the named token in a staging file and returns its digest. The secret is on
// disk before it is sent to the cluster, and repeated calls return the same digest until CommitToken, so an
// interrupted command can be run again.
func (c *ClusterDirectory) StageToken(name string) (digest string, err error) {
	if err := config.ValidateName("token name", name); err != nil {
		return "", err
	}
	file := name + tokenSuffix + stagedSuffix
	if !fileExists(c.resolvePath(file)) {
		stagedFile := fileEntry{file, secretMode, []byte(generateTokenSecret() + "\n")}
		if err := createFiles(c.Dir, []fileEntry{stagedFile}); err != nil {
			return "", err
		}
	}
	secret, err := readToken(name, c.resolvePath(file))
	return HashToken(secret), err
}

// HasStagedToken reports whether the named token has a staged, uncommitted secret whose digest is in digests.
func (c *ClusterDirectory) HasStagedToken(name string, digests []string) bool {
	secret, err := readToken(name, c.TokenPath(name)+stagedSuffix)
	return err == nil && slices.Contains(digests, HashToken(secret))
}

// CommitToken moves the secret from StageToken to the token's file. Call it after the cluster has accepted the
// secret.
func (c *ClusterDirectory) CommitToken(token config.Token) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		next.Tokens = append(removeToken(next.Tokens, token.Name), token)
		return os.Rename(c.TokenPath(token.Name)+stagedSuffix, c.TokenPath(token.Name))
	})
}

// DeleteToken removes a revoked token from cluster.yaml and deletes its files.
func (c *ClusterDirectory) DeleteToken(name string) error {
	if config.ValidateName("token name", name) != nil {
		return nil // The name is not a valid file name, so the token was created through the API.
	}
	return c.updateLocked(func(next *ClusterDirectory) error {
		next.Tokens = removeToken(next.Tokens, name)
		if err := os.RemoveAll(c.TokenPath(name) + stagedSuffix); err != nil {
			return err
		}
		return os.RemoveAll(c.TokenPath(name))
	})
}

func removeToken(tokens []config.Token, name string) []config.Token {
	return slices.DeleteFunc(tokens, func(token config.Token) bool { return token.Name == name })
}
