package api

// PathRejections lists the error responses that one node has sent recently.
const PathRejections = "/v1/rejections"

// MaxRejections bounds the entries in one response of PathRejections.
const MaxRejections = 100

// RejectionQuery selects rejections. An empty field matches all.
type RejectionQuery struct{ RequestID, TenantID, PrincipalID string }

// Rejection is one error response. A field that was not known is absent.
type Rejection struct {
	RequestID string `json:"request_id"`
	// AtMs is the node's wall clock.
	AtMs     int64  `json:"at_ms"`
	Node     string `json:"node"`
	Endpoint string `json:"endpoint,omitzero"`
	// Status is the status for the end client, even if the gateway received 403.
	Status      int    `json:"status"`
	Type        string `json:"type"`
	Detail      string `json:"detail"`
	TenantID    string `json:"tenant_id,omitzero"`
	PrincipalID string `json:"principal_id,omitzero"`
	APIKeyID    string `json:"api_key_id,omitzero"`
	// Address is the end client's at PathGate, and otherwise that of the API's caller.
	Address string `json:"address,omitzero"`
}

// Rejections is the response of PathRejections, newest first.
type Rejections struct {
	Rejections []Rejection `json:"rejections"`
}
