package policy

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
)

const (
	privateKeyBlock = "PRIVATE KEY"
	publicKeyBlock  = "PUBLIC KEY"
)

// KeyID returns the first 8 bytes of the SHA-256 digest of key, in hex.
func KeyID(key ed25519.PublicKey) string {
	digest := sha256.Sum256(key)
	return hex.EncodeToString(digest[:8])
}

// EncodePrivateKey returns key as PKCS #8 PEM, the format of `openssl genpkey -algorithm ed25519`.
func EncodePrivateKey(key ed25519.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: privateKeyBlock, Bytes: der}), err
}

// EncodePublicKey returns key as PKIX PEM, the format of `openssl pkey -pubout`.
func EncodePublicKey(key ed25519.PublicKey) ([]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: publicKeyBlock, Bytes: der}), err
}

// ParsePrivateKey parses a PEM file that contains one Ed25519 private key.
func ParsePrivateKey(file []byte) (ed25519.PrivateKey, error) {
	return requireSingleKey(parseKeys[ed25519.PrivateKey](file, privateKeyBlock, x509.ParsePKCS8PrivateKey))
}

// ParsePublicKey parses a PEM file that contains one Ed25519 public key.
func ParsePublicKey(file []byte) (ed25519.PublicKey, error) {
	return requireSingleKey(ParsePublicKeys(file))
}

// ParsePublicKeys parses a PEM file that contains one or more Ed25519 public keys.
func ParsePublicKeys(file []byte) ([]ed25519.PublicKey, error) {
	return parseKeys[ed25519.PublicKey](file, publicKeyBlock, x509.ParsePKIXPublicKey)
}

func parseKeys[Key ~[]byte](file []byte, blockType string, parse func([]byte) (any, error)) ([]Key, error) {
	text, err := decodeText(file)
	if err != nil {
		return nil, err
	}
	var keys []Key
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != blockType {
			return nil, fmt.Errorf("the PEM block is %.40q, not %q", block.Type, blockType)
		}
		parsed, err := parse(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("the key is malformed: %w", err)
		}
		key, ok := parsed.(Key)
		if !ok {
			return nil, fmt.Errorf("the key is %T, not Ed25519", parsed)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("there is no %q block in PEM form", blockType)
	}
	return keys, nil
}

func requireSingleKey[Key ~[]byte](keys []Key, err error) (Key, error) {
	if err != nil {
		return nil, err
	}
	if len(keys) != 1 {
		return nil, fmt.Errorf("the file contains %d keys, expected 1", len(keys))
	}
	return keys[0], nil
}
