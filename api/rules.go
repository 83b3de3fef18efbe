package api

// Paths of the API for rules.
const (
	// PathRules accepts GET and responds with Rules.
	PathRules = "/v1/rules"
	// PathRestrictions accepts PUT with a NewRestriction. Followed by a slash and a name, it accepts
	// DELETE, and with PathExpiry after that, PUT with a RestrictionRenewal. Each responds with a
	// RestrictionChange.
	PathRestrictions = "/v1/restrictions"
	PathExpiry       = "/expiry"
	// PathBackends, followed by a slash and a backend's name, accepts PUT with a BackendReport and
	// responds with a BackendReceipt.
	PathBackends = "/v1/backends"
)

// Limits on the attributes of a request.
const (
	MaxAttributes     = 16
	MaxAttributeBytes = 1024
)

// Signals is what an edge or a gateway observed of a request. Any may be absent.
type Signals struct {
	IP  string `json:"ip,omitzero"`
	ASN uint32 `json:"asn,omitzero"`
	JA3 string `json:"ja3,omitzero"`
	JA4 string `json:"ja4,omitzero"`
	// Country is an ISO 3166 code of two letters.
	Country   string `json:"country,omitzero"`
	UserAgent string `json:"user_agent,omitzero"`
	// BotScore is from 1, a bot, to 99, a person. Zero means not evaluated.
	BotScore    int   `json:"bot_score,omitzero"`
	VerifiedBot *bool `json:"verified_bot,omitzero"`
	// ObservedAtMs is a Unix time, and defaults to now.
	ObservedAtMs int64 `json:"observed_at_ms,omitzero"`
}

// NewRestriction activates a rule for a limited time.
type NewRestriction struct {
	// Rule is the text of one rule, in YAML or JSON.
	Rule       string `json:"rule"`
	DurationMs int64  `json:"duration_ms"`
}

// RestrictionRenewal makes a restriction expire DurationMs from now.
type RestrictionRenewal struct {
	DurationMs int64 `json:"duration_ms"`
}

// RestrictionChange is the response to adding, renewing or lifting a restriction. Its times are
// cluster times.
type RestrictionChange struct {
	Name        string `json:"name"`
	ChangedAtMs int64  `json:"changed_at_ms"`
	// ExpiresAtMs is absent once it is lifted.
	ExpiresAtMs int64    `json:"expires_at_ms,omitzero"`
	Warnings    []string `json:"warnings,omitzero"`
}

// Rules lists every active rule: the policy's, and then the restrictions.
type Rules struct {
	// ClusterTimeMs is the time of the response.
	ClusterTimeMs int64 `json:"cluster_time_ms"`
	// MaxDurationMs is the policy's maximum duration of a restriction.
	MaxDurationMs int64  `json:"max_duration_ms"`
	Rules         []Rule `json:"rules"`
}

// Rule describes one active rule.
type Rule struct {
	Name string `json:"name"`
	// Action is observe, throttle or block.
	Action string `json:"action"`
	// Summary is the entire rule in one line.
	Summary  string   `json:"summary"`
	Warnings []string `json:"warnings,omitzero"`
	// RatePercent is the percentage of the rule's refill rate that backend feedback currently allows.
	RatePercent float64 `json:"rate_percent,omitzero"`

	// The remaining fields are set for a restriction only. Token is the name of the API token that added
	// it, and ExpiresAtMs a cluster time.
	Text        string `json:"text,omitzero"`
	Token       string `json:"token,omitzero"`
	ExpiresAtMs int64  `json:"expires_at_ms,omitzero"`
}

// BackendReport is a backend's current health. It needs at least one field.
type BackendReport struct {
	LatencyMs *float64 `json:"latency_ms,omitzero"`
	// ErrorRate is from 0 to 1.
	ErrorRate  *float64 `json:"error_rate,omitzero"`
	QueueDepth *float64 `json:"queue_depth,omitzero"`
}

// BackendReceipt is the response to a BackendReport.
type BackendReceipt struct {
	Backend     string `json:"backend"`
	ChangedAtMs int64  `json:"changed_at_ms"`
}
