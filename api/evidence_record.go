package api

// The kinds of line in an export.
const (
	KindDecision = "decision"
	// KindSettlement closes a reservation, and admits nothing.
	KindSettlement = "settlement"
	KindChange     = "change"
	// KindPolicy is a copy of the change that activated a policy, for the decisions that refer to it from
	// outside the export's range.
	KindPolicy  = "policy"
	KindError   = "error"
	KindTrailer = "seal"
)

// Record is a line of an export that is not a PageTrailer. Which fields it has depends on its Kind.
// Digests are in hex, and empty where the line has null.
type Record struct {
	Kind string `json:"kind"`
	// Position is in the ledger or, for KindError, in the log of Node.
	Position      uint64 `json:"position"`
	ReceiptSHA256 string `json:"receipt_sha256"`
	// TimeMs is calendar time.
	TimeMs        int64 `json:"time_ms"`
	ClusterTimeMs int64 `json:"cluster_time_ms"`

	SchemaVersion     string `json:"schema_version"`
	TierSchemaVersion string `json:"tier_schema_version"`
	Control           string `json:"control"`
	Outcome           string `json:"outcome"`
	RequestIDSHA256   string `json:"request_id_sha256"`
	ScopeIDSHA256     string `json:"scope_id_sha256"`
	TenantIDSHA256    string `json:"tenant_id_sha256"`
	PrincipalIDSHA256 string `json:"principal_id_sha256"`
	PolicySHA256      string `json:"policy_sha256"`

	RecordDecision
	RecordChange
	RecordError
}

// RecordDecision holds the fields that only KindDecision and KindSettlement have.
type RecordDecision struct {
	PolicyVersion       int64 `json:"policy_version"`
	CostUnits           int64 `json:"cost_units"`
	RemainingUnits      int64 `json:"remaining_units"`
	RemainingMilliunits int64 `json:"remaining_milliunits"`
	DecidedAtMs         int64 `json:"decided_at_ms"`
	Replayed            bool  `json:"replayed"`
	// ReplayOf is the position of the record with the original verdict of a replay.
	ReplayOf uint64 `json:"replay_of"`

	Tier                             string `json:"tier"`
	TierPolicySHA256                 string `json:"tier_policy_sha256"`
	TierPolicyVersion                int64  `json:"tier_policy_version"`
	RatePolicyRef                    string `json:"rate_policy_ref"`
	RatePolicySHA256                 string `json:"rate_policy_sha256"`
	RatePolicyVersion                int64  `json:"rate_policy_version"`
	RatePolicyAuthorityReceiptSHA256 string `json:"rate_policy_authority_receipt_sha256"`
	AuthenticationReceiptSHA256      string `json:"authentication_receipt_sha256"`
	EntitlementReceiptSHA256         string `json:"entitlement_receipt_sha256"`
	RateDecisionReceiptSHA256        string `json:"rate_decision_receipt_sha256"`

	Route                   string `json:"route"`
	Model                   string `json:"model"`
	APIKeyIDSHA256          string `json:"api_key_id_sha256"`
	SessionIDSHA256         string `json:"session_id_sha256"`
	Fingerprint             string `json:"fingerprint"`
	Limit                   string `json:"limit"`
	CapacityUnits           int64  `json:"capacity_units"`
	FullRefillMs            int64  `json:"full_refill_ms"`
	RetryAfterMs            int64  `json:"retry_after_ms"`
	BaseRemainingMilliunits int64  `json:"base_remaining_milliunits"`
	IdempotencyWindowMs     int64  `json:"idempotency_window_ms"`

	Reserve bool  `json:"reserve"`
	DelayMs int64 `json:"delay_ms"`
	// WouldDeny names the observed limits that would have denied, with commas between.
	WouldDeny string `json:"would_deny"`
	// Reservation is the position of the PASS that a settlement closes.
	Reservation        uint64 `json:"reservation"`
	ReservedUnits      int64  `json:"reserved_units"`
	RefundedMilliunits int64  `json:"refunded_milliunits"`
	// Screening is nil when no rules were active.
	Screening *RecordRuleMatches `json:"screening"`
	// RequestFields and OutcomeFields hold the optional inputs and outcomes of a version 2 record.
	RequestFields map[string]any `json:"request_fields"`
	OutcomeFields map[string]any `json:"outcome_fields"`
}

// RecordRuleMatches holds the results of matching a request against the rules.
type RecordRuleMatches struct {
	// Signals names the trusted signals. Degraded is true if a rule required a signal that was missing.
	Signals  []string     `json:"signals"`
	Degraded bool         `json:"degraded"`
	Rules    []RecordRule `json:"rules"`
}

// RecordRule is one rule that matched.
type RecordRule struct {
	Name string `json:"name"`
	// Outcome is passed, denied, would_deny, uncounted or, for a rule of other tiers and on a replay,
	// skipped.
	Outcome string `json:"outcome"`
	// Key is a digest of what the rule counts by, and empty for one shared counter.
	Key string `json:"key"`
}

// RecordChange holds the fields that only KindChange and KindPolicy have.
type RecordChange struct {
	Change string `json:"change"`
	// Token is the name of the API token that requested the change, or empty for the cluster itself.
	Token string `json:"token"`
	// Text is the policy's envelope, the tier, the signing keys or the members.
	Text     string          `json:"text"`
	Subjects []RecordSubject `json:"subjects"`
	// Fields has the typed details of some kinds of change, as strings and numbers.
	Fields map[string]any `json:"fields"`
}

// RecordSubject identifies the owner of an entitlement or an API key.
type RecordSubject struct {
	TenantIDSHA256    string `json:"tenant_id_sha256"`
	PrincipalIDSHA256 string `json:"principal_id_sha256"`
	ScopeIDSHA256     string `json:"scope_id_sha256"`
	APIKeyIDSHA256    string `json:"api_key_id_sha256"`
}

// RecordError holds the fields that only KindError has.
type RecordError struct {
	Node           string `json:"node"`
	ErrorType      string `json:"error_type"`
	MayHaveCharged bool   `json:"may_have_charged"`
	// Dropped, when not zero, is the number of unrecorded outcomes that the line represents.
	Dropped        uint64 `json:"dropped"`
	PreviousSHA256 string `json:"previous_sha256"`
}
