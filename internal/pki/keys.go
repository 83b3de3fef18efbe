package pki

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	gossipKeyBytes = 32
	// maxGossipKeys bounds the cost of decryption, which may try every key on every packet.
	maxGossipKeys = 4
)

// NewGossipKey generates a key that encrypts gossip packets.
func NewGossipKey() []byte {
	key := make([]byte, gossipKeyBytes)
	rand.Read(key)
	return key
}

// EncodeGossipKeys returns keys in base64, one per line.
func EncodeGossipKeys(keys ...[]byte) (text []byte) {
	for _, key := range keys {
		text = append(base64.StdEncoding.AppendEncode(text, key), '\n')
	}
	return text
}

// ReadGossipKeys reads a file in the format of EncodeGossipKeys.
func ReadGossipKeys(path string) ([][]byte, error) {
	return readKeyFile("the gossip key", path, parseGossipKeys)
}

func parseGossipKeys(text []byte) (keys [][]byte, err error) {
	formatErr := fmt.Errorf("a gossip key is %d bytes in base64, and the file must contain 1 to %d keys, one per line",
		gossipKeyBytes, maxGossipKeys)
	for line := range bytes.FieldsSeq(text) {
		key, err := base64.StdEncoding.AppendDecode(nil, line)
		if err != nil || len(key) != gossipKeyBytes {
			return nil, formatErr
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 || len(keys) > maxGossipKeys {
		return nil, formatErr
	}
	return keys, nil
}

// NewSigningKey generates an Ed25519 key pair for signing policies or the ledger.
func NewSigningKey() (publicPEM, privatePEM []byte, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	if publicPEM, err = policy.EncodePublicKey(publicKey); err != nil {
		return nil, nil, err
	}
	privatePEM, err = policy.EncodePrivateKey(privateKey)
	return publicPEM, privatePEM, err
}

// EncodePublicKeys returns keys as concatenated PEM blocks.
func EncodePublicKeys(keys []ed25519.PublicKey) (text []byte, err error) {
	for _, key := range keys {
		block, err := policy.EncodePublicKey(key)
		if err != nil {
			return nil, err
		}
		text = append(text, block...)
	}
	return text, nil
}

// ReadPolicyKey reads a PEM private key that signs policies.
func ReadPolicyKey(path string) (ed25519.PrivateKey, error) {
	return readKeyFile("the policy's signing key", path, policy.ParsePrivateKey)
}

// ReadPolicyPublicKeys reads one or more PEM public keys that verify policies.
func ReadPolicyPublicKeys(path string) ([]ed25519.PublicKey, error) {
	return readKeyFile("the policy's public key", path, policy.ParsePublicKeys)
}

// ReadLedgerKey reads the PEM private key that signs ledger checkpoints.
func ReadLedgerKey(path string) (ed25519.PrivateKey, error) {
	return readKeyFile("the ledger's key", path, policy.ParsePrivateKey)
}

// ReadLedgerPublicKey reads the PEM public key that verifies ledger checkpoints.
func ReadLedgerPublicKey(path string) (ed25519.PublicKey, error) {
	return readKeyFile("the ledger's public key", path, policy.ParsePublicKey)
}

// readKeyFile reads and parses the file at path. description names its contents in a read error.
func readKeyFile[Key any](description, path string, parse func([]byte) (Key, error)) (key Key, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return key, fmt.Errorf("reading %s: %w", description, err)
	}
	if key, err = parse(text); err != nil {
		return key, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}
