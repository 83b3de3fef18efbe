package fsm

import (
	"crypto/ed25519"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// KeyRotation replaces the keys that may sign a policy. It must be signed by one of the current
// keys; otherwise an admin token alone would be enough to install any policy.
type KeyRotation struct {
	Keys []ed25519.PublicKey
	// Generation must be View.KeyGeneration + 1.
	Generation uint64
	Signature  []byte
}

// rotatePolicyKeys replaces the signing keys. The active policy stays active even if a retired key
// signed it.
func (s *State) rotatePolicyKeys(rotation *KeyRotation, record *Record) error {
	keys, generation := s.view.PolicyKeys, s.view.KeyGeneration
	if rotation.Generation == generation &&
		slices.EqualFunc(keys, rotation.Keys, func(a, b ed25519.PublicKey) bool { return a.Equal(b) }) {
		return nil
	}
	if rotation.Generation != generation+1 {
		return fmt.Errorf("invalid signing key generation %d: the current generation is %d, so it must be %d",
			rotation.Generation, generation, generation+1)
	}
	if err := policy.VerifyRotation(rotation.Keys, rotation.Generation, rotation.Signature, keys); err != nil {
		return err
	}
	record.Change.Text = fmt.Sprintf("%x", rotation.Keys)
	s.emitRecord(record)
	s.publishView(true, func(v *View) { v.PolicyKeys, v.KeyGeneration = rotation.Keys, rotation.Generation })
	return nil
}

func (k *KeyRotation) appendTo(buf []byte) []byte {
	return binenc.AppendBytes(binenc.AppendUint(appendPolicyKeys(buf, k.Keys), k.Generation), k.Signature)
}

func readKeyRotation(r *binenc.Reader) KeyRotation {
	return KeyRotation{Keys: readPolicyKeys(r), Generation: r.Uint(), Signature: r.Bytes()}
}

func appendPolicyKeys(buf []byte, keys []ed25519.PublicKey) []byte {
	return appendList(buf, keys, func(key *ed25519.PublicKey, buf []byte) []byte { return append(buf, *key...) })
}

func readPolicyKeys(r *binenc.Reader) []ed25519.PublicKey {
	return readList(r, func(r *binenc.Reader) ed25519.PublicKey {
		key := make(ed25519.PublicKey, ed25519.PublicKeySize)
		r.ReadFull(key)
		return key
	})
}
