package api

// PathSettle accepts POST with a SettleRequest and a gateway or admin token, and responds with a
// Settlement. It is safe to repeat.
const PathSettle = "/v1/settle"

// ProblemNotReserved is the type of a settlement that finds no open reservation.
const ProblemNotReserved = "urn:quorumgate:not-reserved" // 404

// SettleRequest reports the actual cost of a request that passed with Reserve.
type SettleRequest struct {
	TenantID    string `json:"tenant_id"`
	PrincipalID string `json:"principal_id,omitzero"`
	RequestID   string `json:"request_id"`
	// CostUnits may be zero.
	CostUnits int64 `json:"cost_units"`
}

// Settlement describes how a reservation was closed.
type Settlement struct {
	ReservedUnits int64 `json:"reserved_units"`
	CostUnits     int64 `json:"cost_units"`
	// RefundedMilliunits and the two fields after it are of the base limit.
	RefundedMilliunits  int64  `json:"refunded_milliunits"`
	RemainingUnits      int64  `json:"remaining_units"`
	RemainingMilliunits int64  `json:"remaining_milliunits"`
	SettledAtMs         int64  `json:"settled_at_ms"`
	Replayed            bool   `json:"replayed"`
	ReceiptSHA256       string `json:"receipt_sha256"`
	LedgerPosition      uint64 `json:"ledger_position"`
}
