package api

// PathGate is the forward-auth endpoint, which accepts any method. At exactly this path, the
// X-Forwarded headers describe the end client's request. With a path appended, the call's own method,
// Host and appended path do, and those headers are ignored.
const PathGate = "/v1/gate"

// PathNewRequestID returns a new id in HeaderRequestID, for a gateway that cannot generate one.
const PathNewRequestID = "/v1/request-id"

// Request headers of PathGate.
const (
	HeaderToken           = "Quorumgate-Token"
	HeaderForwardedMethod = "X-Forwarded-Method"
	HeaderForwardedHost   = "X-Forwarded-Host"
	HeaderForwardedURI    = "X-Forwarded-Uri"
)

// Response headers of PathGate.
const (
	HeaderRequestID = "Quorumgate-Request-Id"
	// HeaderReceipt is on every verdict.
	HeaderReceipt = "Quorumgate-Receipt"
	// HeaderStatus and HeaderError repeat the status and body that are meant for
	// the end client, for a gateway that relays neither.
	HeaderStatus = "Quorumgate-Status"
	HeaderError  = "Quorumgate-Error"
)

// ProblemProviderUnavailable is the type of an ERROR for a credential that could not be checked.
const ProblemProviderUnavailable = "urn:quorumgate:identity-provider-down"
