package fsm

import (
	"encoding/binary"
	"strconv"
)

// CallerLevel is the cluster level from which Apply validates the token of a change and stores its
// idempotency key.
const CallerLevel = 2

// Caller identifies the API client that submitted a change.
type Caller struct {
	TokenName   string `json:"token_name"`
	TokenRole   string `json:"token_role"`
	TokenSecret Digest `json:"token_secret_sha256"`
	// IdempotencyKey may be empty. Its scope is TokenName.
	IdempotencyKey string `json:"idempotency_key,omitzero"`
}

// IsValidIn reports whether the token has the same secret, name and role in view.
func (c *Caller) IsValidIn(view *View) bool {
	token := view.Tokens.Find(&c.TokenSecret)
	return token != nil && token.Name == c.TokenName && token.Role == c.TokenRole
}

// DeriveNonce returns the Nonce of a change that has an idempotency key. It is the
// same for every retry, which deduplicates retries below CallerLevel too.
func (c *Caller) DeriveNonce(change *Change) uint64 {
	digest := ComputeDigest(strconv.FormatUint(change.computeFingerprint(), 16) + " " + c.joinScopedKey())
	return binary.LittleEndian.Uint64(digest[:])
}

// joinScopedKey is unambiguous because a token's name has no control character.
func (c *Caller) joinScopedKey() string { return c.TokenName + "\n" + c.IdempotencyKey }

// AddToFields returns fields extended with the caller's token and idempotency key. The result
// requires CallerLevel.
func (c *Caller) AddToFields(fields Fields) Fields {
	fields = fields.With(FieldTokenSecret, string(c.TokenSecret[:])).With(FieldTokenRole, c.TokenRole)
	if c.IdempotencyKey != "" {
		digest := ComputeDigest(c.joinScopedKey())
		fields = fields.With(FieldIdempotencyKey, string(digest[:]))
	}
	return fields
}
