package api

// Paths that manage API tokens and policy signing keys. Each requires an admin token.
const (
	// PathTokens accepts GET. Followed by a slash and a name, it accepts PUT with a Token, and DELETE. All
	// respond with Tokens.
	PathTokens = "/v1/tokens"
	// PathPolicyKeys accepts GET, and PUT with PolicyKeys. Both respond with PolicyKeys.
	PathPolicyKeys = "/v1/policy/keys"
)

// The roles of a token. TokenAdmin includes all other roles.
const (
	// TokenGateway requests decisions.
	TokenGateway = "gateway"
	// TokenDetector adds restrictions.
	TokenDetector = "detector"
	// TokenViewer has read-only access.
	TokenViewer = "viewer"
	TokenAdmin  = "admin"
)

// TokenRoles lists the roles.
var TokenRoles = []string{TokenGateway, TokenDetector, TokenViewer, TokenAdmin}

// Token is an API token. The cluster stores only the digests of its secrets.
type Token struct {
	// Name is taken from the path in a PUT.
	Name string `json:"name,omitzero"`
	Role string `json:"role"`
	// SHA256 has one digest in hex, or several while the token is being rotated.
	SHA256 []string `json:"sha256"`
}

// Tokens lists every API token.
type Tokens struct {
	Tokens []Token `json:"tokens"`
}

// PolicyKeys lists the Ed25519 keys that may sign a policy.
type PolicyKeys struct {
	// Generation increases by one with each change.
	Generation uint64   `json:"generation"`
	Keys       [][]byte `json:"keys"`
	// Signature, in a PUT, is made with a current key, over the lines "quorumgate policy keys v1", the
	// generation, and each key in hex.
	Signature []byte `json:"signature,omitzero"`
}
