package api

// Paths for entitlements. All but listing need an admin token, and all are safe
// to repeat.
const (
	// PathEntitlements accepts PUT with an Entitlement, and responds with it. GET, with the optional
	// parameters tenant_id and from, responds with an EntitlementPage. DELETE, with tenant_id and
	// optionally principal_id, responds with an EntitlementRemoved.
	PathEntitlements = "/v1/entitlements"
	// PathImports is followed by an id that the caller chooses. PUT begins that import and DELETE aborts
	// it. PUT on ImportRows adds ImportedRows to it, and PUT on ImportCommit applies them all atomically.
	// Each responds with an ImportStep.
	PathImports  = PathEntitlements + "/imports"
	ImportRows   = "/rows"
	ImportCommit = "/commit"
)

// MaxImportedRows bounds one ImportedRows.
const MaxImportedRows = 2000

// ProblemImportInProgress is the type of an import that must wait for another.
const ProblemImportInProgress = "urn:quorumgate:busy" // 409

// Entitlement assigns a tier to one principal or, if PrincipalID is empty, to an entire tenant.
type Entitlement struct {
	TenantID    string `json:"tenant_id"`
	PrincipalID string `json:"principal_id,omitzero"`
	Tier        string `json:"tier"`
	// ChangedAtMs, in the response to a PUT, is the cluster time at which it was committed.
	ChangedAtMs int64 `json:"changed_at_ms,omitzero"`
}

// EntitlementPage is an unordered page of entitlements, which may be empty.
type EntitlementPage struct {
	Entitlements []Entitlement `json:"entitlements"`
	// Next is the parameter from of the next page, and absent on the last.
	Next string `json:"next,omitzero"`
}

// EntitlementRemoved reports whether there was an entitlement to remove.
type EntitlementRemoved struct {
	Removed     bool  `json:"removed"`
	ChangedAtMs int64 `json:"changed_at_ms"`
}

// ImportedRows is one chunk of an import. If two rows have the same subject, the later one applies.
type ImportedRows struct {
	Entitlements []Entitlement `json:"entitlements"`
}

// ImportStep holds the cluster time at which a step of an import was committed.
type ImportStep struct {
	ChangedAtMs int64 `json:"changed_at_ms"`
}
