package api

// PathKeys needs an admin token. It accepts PUT with NewKeys and responds with KeysAdded; and GET,
// with the query parameters tenant_id, from and limit, and responds with a KeyPage. Followed by a
// slash and a key's id, it accepts DELETE and responds with the revoked Key.
const PathKeys = "/v1/keys"

// PathKeysRevoke accepts POST with KeyIDs and responds with KeysRevoked. PathKeysPurge accepts POST
// with a KeyPurge and responds with KeysPurged. Both need an admin token.
const (
	PathKeysRevoke = PathKeys + "/revoke"
	PathKeysPurge  = PathKeys + "/purge"
)

// KeySecretPrefix starts the secret of every API key that quorumgate creates.
const KeySecretPrefix = "qgk_"

// Limits on one call.
const (
	// MaxNewKeys limits the pause in decisions while the keys are added.
	MaxNewKeys = 10_000
	// MaxNewKeysBytes keeps their log entry quick to replicate.
	MaxNewKeysBytes = 4 << 20
	MaxRevokedKeys  = 10_000
	MaxKeysPerPage  = 1000
)

// NewKey binds an end client's secret, which is never sent, to a principal.
type NewKey struct {
	ID           string `json:"id"`
	SecretSHA256 string `json:"secret_sha256"`
	TenantID     string `json:"tenant_id"`
	PrincipalID  string `json:"principal_id"`
}

// NewKeys are added atomically. A key that the cluster already has is unchanged, even if it is
// revoked.
type NewKeys struct {
	Keys []NewKey `json:"keys"`
}

// KeysAdded counts the keys of a call by their previous state.
type KeysAdded struct {
	Added int `json:"added"`
	// Present counts existing and duplicate keys. Revoked counts those that stay revoked.
	Present     int   `json:"present"`
	Revoked     int   `json:"revoked"`
	ChangedAtMs int64 `json:"changed_at_ms"`
}

// Key describes an API key. Its times are calendar times. The replayed revocation of a
// key that has since been purged has only ID and RevokedAtMs.
type Key struct {
	ID          string `json:"id"`
	TenantID    string `json:"tenant_id,omitzero"`
	PrincipalID string `json:"principal_id,omitzero"`
	CreatedAtMs int64  `json:"created_at_ms,omitzero"`
	RevokedAtMs int64  `json:"revoked_at_ms,omitzero"`
}

// KeyPage holds keys in order of id.
type KeyPage struct {
	Keys []Key `json:"keys"`
	// Next is the parameter from of the next page, and is absent on the last.
	Next string `json:"next,omitzero"`
}

// KeyIDs names the keys to revoke in one step.
type KeyIDs struct {
	IDs []string `json:"ids"`
}

// KeysRevoked counts the ids of a call by their previous state.
type KeysRevoked struct {
	Revoked        int `json:"revoked"`
	AlreadyRevoked int `json:"already_revoked"`
	// UnknownIndexes has the index of each id that names no key.
	UnknownIndexes []int `json:"unknown_indexes"`
	ChangedAtMs    int64 `json:"changed_at_ms"`
}

// KeyPurge selects the revoked keys to delete. The zero value selects all.
type KeyPurge struct {
	TenantID string `json:"tenant_id,omitzero"`
	// MinAgeMs is how long a key must have been revoked.
	MinAgeMs int64 `json:"min_age_ms,omitzero"`
	// From is the Next of the previous call.
	From string `json:"from,omitzero"`
}

// KeysPurged is the result for one part of the key table.
type KeysPurged struct {
	Purged int `json:"purged"`
	// Next is absent after the last part.
	Next        string `json:"next,omitzero"`
	ChangedAtMs int64  `json:"changed_at_ms"`
}
