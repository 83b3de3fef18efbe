package fsm

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

// RecordSecret is an AES-128 key. It is in the log and in snapshots, never in evidence.
type RecordSecret [16]byte

// recordBlinder encrypts the digests in a record whose inputs could be found by enumeration: rule
// keys and the fingerprint, both of which cover IP addresses and attributes. The tables store the
// unencrypted digests, so setting the secret does not reset any counter.
type recordBlinder struct {
	secret RecordSecret
	// cipher is nil until the secret is set.
	cipher cipher.Block

	// The remaining fields are buffers and a one-entry cache; consecutive requests often have the same
	// RuleMatches.
	block                       [aes.BlockSize]byte
	buffer                      []byte
	stringArena                 binenc.StringArena
	lastMatches, blindedMatches RuleMatches
}

func (b *recordBlinder) setSecret(secret RecordSecret) {
	if b.cipher == nil && secret != (RecordSecret{}) {
		b.secret = secret
		b.cipher, _ = aes.NewCipher(secret[:]) // NewCipher fails only for an invalid key length.
	}
}

// blindRequest encrypts request.RuleMatches and request.Fingerprint in place. The encryption is
// deterministic, because replaying the evidence requires equal inputs to stay equal.
func (b *recordBlinder) blindRequest(request *Request) {
	if b.cipher == nil {
		return
	}
	if request.Fingerprint != 0 {
		// Including the ID prevents linking different requests that have equal contents.
		binary.LittleEndian.PutUint64(b.block[:], request.Fingerprint)
		copy(b.block[8:], request.ID[:])
		b.cipher.Encrypt(b.block[:], b.block[:])
		request.Fingerprint = binary.LittleEndian.Uint64(b.block[:])
	}
	if request.RuleMatches != b.lastMatches {
		b.lastMatches, b.blindedMatches = request.RuleMatches, b.blindRuleMatches(request.RuleMatches)
	}
	request.RuleMatches = b.blindedMatches
}

func (b *recordBlinder) blindRuleMatches(matches RuleMatches) RuleMatches {
	b.buffer = append(b.buffer[:0], matches[:min(len(matches), ruleMatchesHeaderBytes)]...)
	for name, key := range matches.All() {
		if b.block = key; key != (match.Key{}) {
			b.cipher.Encrypt(b.block[:], b.block[:])
		}
		b.buffer = AppendRuleMatch(b.buffer, name, b.block)
	}
	return RuleMatches(b.stringArena.CopyString(b.buffer))
}

func readRecordSecret(r *binenc.Reader) (secret RecordSecret) {
	r.ReadFull(secret[:])
	return secret
}
