package api

// Paths of the decision API. Both accept POST and a gateway or admin token.
const (
	PathConsume      = "/v1/consume"
	PathConsumeBatch = "/v1/consume/batch"
)

// HeaderLeader is set by a node that is not the leader, to the leader's API URL.
const HeaderLeader = "Quorumgate-Leader"

// ProblemUnpriceable is the type of a problem with the end client's own body. Its detail is safe to
// show to the end client.
const ProblemUnpriceable = "urn:quorumgate:unpriceable-body" // 400

// Limits on a request.
const (
	MaxBatchRequests = 1000
	MaxBodyBytes     = 8 << 20
)

// The outcomes of a request. ERROR is not a verdict and appears only in a Problem.
const (
	OutcomePass  = "PASS"
	OutcomeFail  = "FAIL"
	OutcomeError = "ERROR"
)

// ConsumeRequest requests a decision on whether one request may proceed.
type ConsumeRequest struct {
	TenantID string `json:"tenant_id"`
	// PrincipalID is absent for an anonymous caller.
	PrincipalID string `json:"principal_id,omitzero"`
	RequestID   string `json:"request_id"`
	// CostUnits is absent when Route gives the cost.
	CostUnits int64  `json:"cost_units,omitzero"`
	Route     string `json:"route,omitzero"`
	Model     string `json:"model,omitzero"`
	SessionID string `json:"session_id,omitzero"`
	APIKeyID  string `json:"api_key_id,omitzero"`
	// Reserve is true if the cost is an estimate, which PathSettle may correct.
	Reserve bool `json:"reserve,omitzero"`
	// AuthenticationReceiptSHA256 is 64 hex digits naming the proof of identity.
	AuthenticationReceiptSHA256 string `json:"authentication_receipt_sha256,omitzero"`
	// Body is the end client's request body, from which Route's cost rule derives
	// the cost and, unless Model is given, the model. It is sent as a string, or
	// as the JSON value itself.
	Body string `json:"body,omitzero"`
	// Signals and Attributes, such as a login name, are for rules to match and count by.
	Signals    *Signals          `json:"signals,omitzero"`
	Attributes map[string]string `json:"attributes,omitzero"`
}

// Verdict is the response to a decided request: 200 for PASS, 429 for FAIL.
type Verdict struct {
	Outcome             string `json:"outcome"`
	Allowed             bool   `json:"allowed"`
	RemainingUnits      int64  `json:"remaining_units"`
	RemainingMilliunits int64  `json:"remaining_milliunits"`
	DecidedAtMs         int64  `json:"decided_at_ms"`
	Replayed            bool   `json:"replayed"`
	RetryAfterMs        int64  `json:"retry_after_ms"`
	// DelayMs is how long the caller must delay a PASS, because of a leaky bucket.
	DelayMs       int64  `json:"delay_ms"`
	Limit         string `json:"limit"`
	Tier          string `json:"tier"`
	PolicyVersion int64  `json:"policy_version"`
	// ReceiptSHA256 is the hash of this verdict's record, which is at LedgerPosition in the ledger.
	ReceiptSHA256  string `json:"receipt_sha256"`
	LedgerPosition uint64 `json:"ledger_position"`
	// WouldDeny names the observed limits that would have denied the request,
	// separated by commas.
	WouldDeny string `json:"would_deny,omitzero"`
}

// BatchRequest holds up to MaxBatchRequests requests, decided in order and
// independently.
type BatchRequest struct {
	Requests []ConsumeRequest `json:"requests"`
}

// BatchResponse has one decision for each request, in the same order.
type BatchResponse struct {
	Decisions []Decision `json:"decisions"`
}

// Decision is one result in a batch: a verdict when Status is 200 or 429, and otherwise a problem.
type Decision struct {
	Status int `json:"status"`
	Verdict
	Cause
}

// Problem returns the decision as the Problem that a single request would get.
func (d *Decision) Problem() Problem {
	return Problem{Status: d.Status, Outcome: d.Outcome, Cause: d.Cause}
}
