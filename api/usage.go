package api

// PathUsage accepts GET with a viewer, gateway or admin token, and responds with a Usage. Its
// parameters are tenant_id and, optionally, principal_id, api_key_id and session_id.
const PathUsage = "/v1/usage"

// Usage holds the balances of one caller's limits.
type Usage struct {
	TenantID      string `json:"tenant_id"`
	PrincipalID   string `json:"principal_id,omitzero"`
	Tier          string `json:"tier"`
	PolicyVersion int64  `json:"policy_version"`
	// AtMs is the cluster time of the balances.
	AtMs   int64        `json:"at_ms"`
	Limits []LimitUsage `json:"limits"`
}

// LimitUsage is the balance of one limit.
type LimitUsage struct {
	Name                string `json:"name"`
	Algorithm           string `json:"algorithm"`
	Counts              string `json:"counts"`
	Per                 string `json:"per"`
	Observe             bool   `json:"observe"`
	CapacityUnits       int64  `json:"capacity_units"`
	RemainingUnits      int64  `json:"remaining_units"`
	RemainingMilliunits int64  `json:"remaining_milliunits"`
	// SpentMilliunits may be above the capacity.
	SpentMilliunits int64 `json:"spent_milliunits"`
	FullInMs        int64 `json:"full_in_ms"`
}
