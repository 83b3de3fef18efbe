package api

// PathPolicy accepts PUT with a DSSE envelope as its body, and GET. Both respond with a Policy.
const PathPolicy = "/v1/policy"

// HeaderIdempotencyKey makes an admin write take effect once, however often it is
// sent. The response to a repeat has HeaderIdempotentReplayed.
const (
	HeaderIdempotencyKey     = "Idempotency-Key"
	HeaderIdempotentReplayed = "Idempotent-Replayed"
)

// Policy is the active policy.
type Policy struct {
	Version int64  `json:"version"`
	SHA256  string `json:"sha256"`
	// Text is the policy as it was signed, and Envelope the DSSE envelope.
	Text     string `json:"text"`
	Envelope string `json:"envelope"`
	// ChangedAtMs is the cluster time at which a PUT was committed.
	ChangedAtMs int64 `json:"changed_at_ms,omitzero"`
}
