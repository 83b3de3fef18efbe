package client

import (
	"context"
	"crypto/rand"
)

type idempotencyKeyContextKey struct{}

// WithIdempotencyKey returns a context whose admin write uses key instead of a
// random one, so that the call can be repeated later or by another process and
// takes effect once. Use the context for one write: the same key with other
// contents fails with [ProblemIDReused]. [Client.ImportEntitlements] and
// [Client.PurgeKeys] make many requests, and ignore it.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKeyContextKey{}, key)
}

// chooseIdempotencyKey returns the key that all attempts of one write share.
func chooseIdempotencyKey(ctx context.Context) string {
	if key, _ := ctx.Value(idempotencyKeyContextKey{}).(string); key != "" {
		return key
	}
	return rand.Text()
}
