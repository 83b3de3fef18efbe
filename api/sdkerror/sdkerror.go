package sdkerror

import (
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxSDKRetryAfterMs is the longest Retry-After that all SDKs honor. Above it, one of them retries
	// within seconds unless X-Should-Retry is false.
	maxSDKRetryAfterMs = 60_000
)

// Response is an error response to an end client.
type Response struct {
	Status        int
	Code, Message string
	// retryAfterMs is positive only for a denial.
	retryAfterMs int64
}

// Responses with constant messages.
var (
	CostExceedsCapacity = Response{Status: http.StatusUnprocessableEntity, Code: "cost_never_fits",
		Message: "This request costs more than the rate limit ever allows at once. Send a smaller one."}
	Unavailable = Response{Status: http.StatusServiceUnavailable, Code: "rate_limiter_unavailable",
		Message: "The rate limiter is unavailable. Try again shortly."}
	InternalError = Response{Status: http.StatusInternalServerError, Code: "rate_limiter_error",
		Message: "The request could not be checked against its rate limit."}
)

// NewRejected returns the response for an invalid request.
func NewRejected(status int, message string) Response {
	return Response{Status: status, Code: "request_rejected", Message: message}
}

// SetHeaders sets the retry and content type headers.
func (r Response) SetHeaders(header http.Header) {
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	switch {
	case r.retryAfterMs > 0:
		header.Set("Retry-After", strconv.FormatInt((r.retryAfterMs-1)/1000+1, 10))
		header.Set("Retry-After-Ms", strconv.FormatInt(r.retryAfterMs, 10))
		if r.retryAfterMs > maxSDKRetryAfterMs {
			header.Set("X-Should-Retry", "false")
		}
	case r.Status == http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
}

// errorBody is compatible with the error formats of both Anthropic and OpenAI.
type errorBody struct {
	Type  string `json:"type"`
	Error struct {
		Type    string `json:"type"`
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// Body returns one line of JSON.
func (r Response) Body() []byte {
	body := errorBody{Type: "error"}
	body.Error.Type, body.Error.Code, body.Error.Message = r.errorType(), r.Code, r.Message
	text, _ := json.Marshal(&body, jsontext.AllowInvalidUTF8(true)) // Strings always marshal.
	return text
}

func (r Response) errorType() string {
	switch {
	case r.Status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case r.Status == http.StatusUnauthorized:
		return "authentication_error"
	case r.Status == http.StatusForbidden:
		return "permission_error"
	case r.Status < http.StatusInternalServerError:
		return "invalid_request_error"
	default:
		return "api_error"
	}
}

// Write sends the headers, status and body.
func (r Response) Write(w http.ResponseWriter) {
	r.SetHeaders(w.Header())
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body()) // The end client may have disconnected.
}
