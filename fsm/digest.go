package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// Digest is a SHA-256 digest. Requests carry callers' identifiers only as digests.
type Digest [sha256.Size]byte

// ComputeDigest returns the SHA-256 digest of identifier.
func ComputeDigest(identifier string) Digest {
	var scratch [256]byte
	return sha256.Sum256(append(scratch[:0], identifier...))
}

// ComputeScopeDigest returns the digest that identifies a principal within its tenant (its scope).
// Identifiers are never empty and never contain NUL, so an empty principalID unambiguously denotes
// the tenant's anonymous callers.
func ComputeScopeDigest(tenantID, principalID string) Digest {
	var scratch [256]byte
	return sha256.Sum256(append(append(append(scratch[:0], tenantID...), 0), principalID...))
}

// ParseDigest decodes 64 hexadecimal digits.
func ParseDigest(text string) (d Digest, ok bool) {
	if len(text) != hex.EncodedLen(len(d)) {
		return d, false
	}
	_, err := hex.Decode(d[:], []byte(text))
	return d, err == nil
}

// String returns the digest in hexadecimal.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// IsZero reports whether d is the zero value, which denotes an absent identifier.
func (d *Digest) IsZero() bool { return *d == Digest{} }

func (d *Digest) key() *table.Key { return (*table.Key)(d[:len(table.Key{})]) }

// combineKeys derives one key from two without hashing in the apply loop. The rotation prevents
// equal inputs, such as a tenant and a limit with the same name, from cancelling out in the XOR.
func combineKeys(a, b *table.Key) (key table.Key) {
	le := binary.LittleEndian
	lo, hi := le.Uint64(a[:8]), le.Uint64(a[8:])
	le.PutUint64(key[:8], (lo<<1|hi>>63)^le.Uint64(b[:8]))
	le.PutUint64(key[8:], (hi<<1|lo>>63)^le.Uint64(b[8:]))
	return key
}

// uncombineKey is the inverse of combineKeys: it returns the a for which combineKeys(a, b) equals
// key.
func uncombineKey(key, b *table.Key) (a table.Key) {
	le := binary.LittleEndian
	lo, hi := le.Uint64(key[:8])^le.Uint64(b[:8]), le.Uint64(key[8:])^le.Uint64(b[8:])
	le.PutUint64(a[:8], lo>>1|hi<<63)
	le.PutUint64(a[8:], hi>>1|lo<<63)
	return a
}
