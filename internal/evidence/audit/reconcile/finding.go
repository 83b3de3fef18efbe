package reconcile

// Values of Finding.Kind.
const (
	// NoDecision is a request that was dispatched without a decision.
	NoDecision           = "no_decision"
	DispatchedAfterFail  = "dispatched_after_fail"
	DispatchedAfterError = "dispatched_after_error"
	DispatchedTwice      = "dispatched_twice"
	PassWithoutRequest   = "pass_without_request"
	// DispatchedAfterMitigation is a dispatched request that the edge's log reports as rejected.
	DispatchedAfterMitigation = "dispatched_after_mitigation"
	// OutsideEvidence is a dispatched request from a time that the evidence does not cover.
	OutsideEvidence = "outside_evidence"
	UnreadableLine  = "unreadable_line"
)

var defaultDetails = map[string]string{
	NoDecision:           "was dispatched with no decision",
	DispatchedAfterFail:  "was dispatched after FAIL",
	DispatchedAfterError: "was dispatched after ERROR",
	DispatchedTwice:      "was dispatched on a PASS that another request had used",
	PassWithoutRequest:   "is a PASS for which the logs have no request",
	OutsideEvidence:      "was dispatched at a time that the evidence does not cover",
}

// Finding is a request, PASS or log line that does not reconcile.
type Finding struct {
	Kind string `json:"kind"`
	// File and Line are absent for a PASS without a request.
	File      string `json:"file,omitzero"`
	Line      uint64 `json:"line,omitzero"`
	TimeMs    int64  `json:"time_ms,omitzero"`
	RequestID string `json:"request_id,omitzero"`
	// Request is the method, host, path and status, where the log has them.
	Request string `json:"request,omitzero"`
	// RequestIDSHA256 and Position identify the ledger record, if there is one.
	RequestIDSHA256 string  `json:"request_id_sha256,omitzero"`
	Position        *uint64 `json:"position,omitzero"`
	Detail          string  `json:"detail"`
}

// Summary accounts for every access log line. The counts from Admitted to OutsideWindow, plus the findings
// about access log lines, add up to Lines. Findings from a mitigation log are additional.
type Summary struct {
	Lines uint64 `json:"lines"`
	// Admitted counts the requests that were dispatched with their own PASS.
	Admitted uint64 `json:"admitted"`
	// The next four fields count requests that the gateway did not dispatch.
	RejectedAfterFail       uint64 `json:"refused_after_fail"`
	RejectedAfterError      uint64 `json:"refused_after_error"`
	RejectedAfterPass       uint64 `json:"refused_after_pass"`
	RejectedWithoutDecision uint64 `json:"refused_without_decision"`
	// Exempt counts the requests without a decision that match Options.ExemptPaths or Options.ExemptMethods.
	Exempt        uint64 `json:"exempt"`
	OutsideWindow uint64 `json:"outside_window"`

	// UnloggedPasses counts the PASS records without a request that Options.Partial or Options.InFlight
	// excuses.
	UnloggedPasses uint64 `json:"unlogged_passes"`
	// Mitigations is nil without a mitigation log.
	Mitigations *Mitigations `json:"mitigations,omitzero"`
	// FromMs and ToMs are the time range that was compared.
	FromMs int64 `json:"from_ms"`
	ToMs   int64 `json:"to_ms"`
	// Findings counts the findings by kind.
	Findings map[string]uint64 `json:"findings"`
	// Caveats describe what the evidence does not prove.
	Caveats []string `json:"limits"`
}

// CountFindings returns the total number of findings.
func (s *Summary) CountFindings() (total uint64) {
	for _, count := range s.Findings {
		total += count
	}
	return total
}
