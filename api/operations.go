package api

// PathBackup accepts GET and an admin token, and responds with a backup file.
const PathBackup = "/v1/backup"

// NodeKeys describes the certificates and gossip keys that a node is using. Each is identified by a
// fingerprint, which reveals no secret.
type NodeKeys struct {
	Certificate string `json:"certificate"`
	// Issuer is the one of TrustedCAs that signed Certificate.
	Issuer     string   `json:"issuer"`
	TrustedCAs []string `json:"trusted_cas"`
	// ExpiresAtMs is the Unix time at which Certificate or its Issuer expires.
	ExpiresAtMs int64 `json:"expires_at_ms"`
	// GossipKeys all decrypt, and the first encrypts.
	GossipKeys []string `json:"gossip_keys"`
}
