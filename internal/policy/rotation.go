package policy

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
)

// MaxSigningKeys is the maximum number of policy signing keys that are trusted at the same time.
const MaxSigningKeys = 16

// encodeRotationStatement returns the message that authorizes a key rotation. Its prefix separates
// it from DSSE messages, and generation prevents a replay that would restore a retired key.
func encodeRotationStatement(keys []ed25519.PublicKey, generation uint64) []byte {
	statement := fmt.Appendf(nil, "quorumgate policy keys v1\n%d\n", generation)
	for _, key := range keys {
		statement = fmt.Appendf(statement, "%x\n", []byte(key))
	}
	return statement
}

// SignRotation authorizes keys as the given generation of signing keys. signer must belong to the
// current generation.
func SignRotation(keys []ed25519.PublicKey, generation uint64, signer ed25519.PrivateKey) []byte {
	return ed25519.Sign(signer, encodeRotationStatement(keys, generation))
}

// VerifyRotation checks that signature is the result of SignRotation with one of the current keys.
func VerifyRotation(keys []ed25519.PublicKey, generation uint64, signature []byte, current []ed25519.PublicKey) error {
	if len(keys) == 0 || len(keys) > MaxSigningKeys {
		return fmt.Errorf("there must be from 1 to %d signing keys, not %d", MaxSigningKeys, len(keys))
	}
	statement := encodeRotationStatement(keys, generation)
	isSigner := func(key ed25519.PublicKey) bool { return ed25519.Verify(key, statement, signature) }
	if !slices.ContainsFunc(current, isSigner) {
		return errors.New("the new signing keys are not signed by a current signing key")
	}
	return nil
}
