package api

// ContentTypeProblem is the content type of every response that is neither a verdict nor a success.
const ContentTypeProblem = "application/problem+json"

// Problem is an RFC 9457 problem.
type Problem struct {
	Status int `json:"status"`
	// Outcome is ERROR on a 503 and absent otherwise.
	Outcome string `json:"outcome,omitzero"`
	Cause
}

// Cause describes an error.
type Cause struct {
	// Type is one of the Problem constants.
	Type   string `json:"type,omitzero"`
	Title  string `json:"title,omitzero"`
	Detail string `json:"detail,omitzero"`
	// MayHaveCharged is present on a 503. When true the request may have been decided, and a retry with
	// the same id returns that verdict.
	MayHaveCharged *bool `json:"may_have_charged,omitzero"`
	// CostUnits and CapacityUnits are present for ProblemCostExceedsCapacity.
	CostUnits     int64 `json:"cost_units,omitzero"`
	CapacityUnits int64 `json:"capacity_units,omitzero"`
}

// The types of Problem.
const (
	ProblemBadInput            = "urn:quorumgate:bad-input"         // 400
	ProblemUnauthenticated     = "urn:quorumgate:unauthenticated"   // 401
	ProblemForbidden           = "urn:quorumgate:forbidden"         // 403
	ProblemNotFound            = "urn:quorumgate:not-found"         // 404
	ProblemMethodNotAllowed    = "urn:quorumgate:wrong-method"      // 405
	ProblemRequestTimeout      = "urn:quorumgate:too-slow"          // 408
	ProblemTooLarge            = "urn:quorumgate:too-large"         // 413
	ProblemIDReused            = "urn:quorumgate:request-id-reused" // 422
	ProblemCostExceedsCapacity = "urn:quorumgate:cost-never-fits"   // 422
	ProblemChangeRejected      = "urn:quorumgate:change-refused"    // 422
	ProblemNoQuorum            = "urn:quorumgate:no-quorum"         // 503
	ProblemNoPolicy            = "urn:quorumgate:no-policy"         // 503
	ProblemTableFull           = "urn:quorumgate:no-room"           // 503
	ProblemOverloaded          = "urn:quorumgate:overloaded"        // 503
	ProblemNotReady            = "urn:quorumgate:not-ready"         // 503
)
