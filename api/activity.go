package api

// Paths for monitoring a cluster. All accept GET.
const (
	// PathMetrics responds in Prometheus's formats, and PathActivity with an Activity. Both need a viewer
	// or admin token.
	PathMetrics  = "/metrics"
	PathActivity = "/v1/activity"
	// PathWhoami responds with the TokenInfo of a viewer or admin token.
	PathWhoami = "/v1/whoami"
	// PathProfiles is the root of Go's profiles, and needs an admin token.
	PathProfiles = "/debug/pprof/"
	// PathConsole serves the console's files, which need no token.
	PathConsole = "/ui/"
)

// Limits on an Activity.
const (
	MaxActivitySeconds = 300
	MaxMostDenied      = 20
)

// TokenInfo describes the token that a call was made with.
type TokenInfo struct {
	Name string `json:"name"`
	Role string `json:"role"`
}

// Activity holds the recent outcomes of the entire cluster. It needs no quorum.
type Activity struct {
	// Seconds are consecutive, oldest first.
	Seconds []ActivitySample `json:"seconds"`
	// MostDenied covers the last minute, most denials first.
	MostDenied []DenialCount `json:"most_denied"`
	// Estimated is true if MostDenied is based on a sample of the denials.
	Estimated bool `json:"estimated"`
	// Missing names the members that did not respond, and are not included.
	Missing []string `json:"missing"`
}

// ActivitySample counts the outcomes of one second.
type ActivitySample struct {
	// EndMs is Unix time by the clock of the responding node.
	EndMs int64  `json:"end_ms"`
	Pass  uint64 `json:"pass"`
	Fail  uint64 `json:"fail"`
	Error uint64 `json:"error"`
	// The latencies are absent from a second without outcomes.
	P50Micros int64 `json:"p50_micros,omitzero"`
	P99Micros int64 `json:"p99_micros,omitzero"`
}

// DenialCount is the number of times that one limit or rule denied one caller.
type DenialCount struct {
	TenantID string `json:"tenant_id"`
	// PrincipalID is absent for a tenant's anonymous callers.
	PrincipalID string `json:"principal_id,omitzero"`
	Tier        string `json:"tier"`
	// Limit names a limit or a rule, as in a Verdict.
	Limit string `json:"limit"`
	Count uint64 `json:"count"`
}
