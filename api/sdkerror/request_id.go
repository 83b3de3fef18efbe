package sdkerror

import "net/http"

// The response headers from which the SDKs read a request's id.
const (
	HeaderOpenAIRequestID    = "X-Request-Id"
	HeaderAnthropicRequestID = "Request-Id"
)

// SetRequestID sets both headers to requestID.
func SetRequestID(header http.Header, requestID string) {
	values := []string{requestID}
	header[HeaderOpenAIRequestID], header[HeaderAnthropicRequestID] = values, values
}
