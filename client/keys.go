package client

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// The types of the calls on API keys, all of which need an admin token.
type (
	// Key describes an API key.
	Key = api.Key
	// NewKey binds the digest of an end client's secret to a principal.
	NewKey = api.NewKey
	// KeysAdded counts the keys of a call by what they were before it.
	KeysAdded = api.KeysAdded
	// KeysRevoked counts the ids of a call by what they were before it.
	KeysRevoked = api.KeysRevoked
)

// MaxNewKeys is the maximum number of keys in one call of AddKeys.
const MaxNewKeys = api.MaxNewKeys

// MaxRevokedKeys is the maximum number of ids in one call of RevokeKeys.
const MaxRevokedKeys = api.MaxRevokedKeys

// CreatedKey holds the only copy of a new key's secret.
type CreatedKey struct {
	ID          string `json:"id"`
	Secret      string `json:"secret"`
	TenantID    string `json:"tenant_id"`
	PrincipalID string `json:"principal_id"`
}

// SecretSHA256 returns the digest that the cluster stores for a secret.
func SecretSHA256(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(digest[:])
}

// CreateKey generates a secret locally, and sends the cluster only its digest.
func (c *Client) CreateKey(ctx context.Context, tenantID, principalID string) (CreatedKey, error) {
	key := CreatedKey{
		ID:          "key_" + rand.Text()[:16],
		Secret:      api.KeySecretPrefix + rand.Text(),
		TenantID:    tenantID,
		PrincipalID: principalID,
	}
	_, err := c.AddKeys(
		ctx,
		[]NewKey{{ID: key.ID, SecretSHA256: SecretSHA256(key.Secret), TenantID: tenantID, PrincipalID: principalID}},
	)
	if err != nil {
		return CreatedKey{}, err
	}
	return key, nil
}

// AddKeys adds existing keys, all or none. It is safe to repeat, and never
// brings back a revoked key.
func (c *Client) AddKeys(ctx context.Context, keys []NewKey) (KeysAdded, error) {
	return invokeJSON[KeysAdded](ctx, c, http.MethodPut, api.PathKeys, api.NewKeys{Keys: keys})
}

// RevokeKey revokes a key permanently. Once it returns, no node accepts the key.
func (c *Client) RevokeKey(ctx context.Context, id string) (Key, error) {
	return invoke[Key](ctx, c, http.MethodDelete, api.PathKeys+"/"+url.PathEscape(id), nil)
}

// RevokeKeys revokes up to [MaxRevokedKeys] keys atomically. An unknown id is not an error: the result
// lists it, and the other keys are revoked.
func (c *Client) RevokeKeys(ctx context.Context, ids []string) (KeysRevoked, error) {
	return invokeJSON[KeysRevoked](ctx, c, http.MethodPost, api.PathKeysRevoke, api.KeyIDs{IDs: ids})
}

// PurgeKeys deletes the keys of a tenant, or with "" of all, that were revoked at
// least minAge ago. It works in parts, so purgedCount can be above 0 with an error.
func (c *Client) PurgeKeys(ctx context.Context, tenantID string, minAge time.Duration) (purgedCount int, err error) {
	ctx = WithIdempotencyKey(ctx, "")
	purge := api.KeyPurge{TenantID: tenantID, MinAgeMs: minAge.Milliseconds()}
	for {
		part, err := invokeJSON[api.KeysPurged](ctx, c, http.MethodPost, api.PathKeysPurge, purge)
		if purgedCount += part.Purged; err != nil || part.Next == "" {
			return purgedCount, err
		}
		purge.From = part.Next
	}
}

// Keys yields the keys of a tenant, or of all tenants if tenantID is empty, in order of id and including
// revoked keys. It fetches a page at a time, and stops after an error.
func (c *Client) Keys(ctx context.Context, tenantID string) iter.Seq2[Key, error] {
	return listPages(ctx, c, api.PathKeys, tenantID, func(page api.KeyPage) ([]Key, string) {
		return page.Keys, page.Next
	})
}
