package httpapi

import (
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"

	"github.com/quorumgate/quorumgate/api/sdkerror"
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func selectVerdictStatus(result *fsm.Result) int {
	if result.Allowed {
		return http.StatusOK
	}
	return http.StatusTooManyRequests
}

// appendVerdictFields appends the JSON fields of an api.Verdict and the closing brace,
// several times faster than json.Marshal. Valid tier and limit names need no escaping.
func appendVerdictFields(buffer []byte, result *fsm.Result) []byte {
	if result.Allowed {
		buffer = append(buffer, `"outcome":"PASS","allowed":true`...)
	} else {
		buffer = append(buffer, `"outcome":"FAIL","allowed":false`...)
	}
	buffer = appendLabeledInt(buffer, `,"remaining_units":`, result.RemainingMilli/bucket.MilliPerUnit)
	buffer = appendLabeledInt(buffer, `,"remaining_milliunits":`, result.RemainingMilli)
	buffer = appendLabeledInt(buffer, `,"decided_at_ms":`, result.DecidedAtMs)
	buffer = strconv.AppendBool(append(buffer, `,"replayed":`...), result.Replayed)
	buffer = appendLabeledInt(buffer, `,"retry_after_ms":`, result.RetryAfterMs)
	buffer = appendLabeledInt(buffer, `,"delay_ms":`, result.DelayMs)
	buffer = append(append(buffer, `,"limit":"`...), result.Label.Limit...)
	buffer = append(append(buffer, `","tier":"`...), result.Label.Tier...)
	buffer = appendLabeledInt(buffer, `","policy_version":`, result.Label.Policy.Version)
	buffer = hex.AppendEncode(append(buffer, `,"receipt_sha256":"`...), result.Receipt[:])
	buffer = strconv.AppendUint(append(buffer, `","ledger_position":`...), result.Number, 10)
	if names := result.Label.WouldDeny; names != "" {
		buffer = append(append(append(buffer, `,"would_deny":"`...), names...), '"')
	}
	return append(buffer, '}')
}

func appendLabeledInt(buffer []byte, label string, value int64) []byte {
	return strconv.AppendInt(append(buffer, label...), value, 10)
}

// verdictHeaders holds the header values of a verdict, each as a slice with one element.
type verdictHeaders struct{ rateLimit, rateLimitPolicy, retryAfter, receipt, requestID []string }

// formatVerdictHeaders formats all values as lines of one string, which costs two
// allocations in total. It copies requestID, which may be a substring of a large body.
func formatVerdictHeaders(
	result *fsm.Result, limit admission.LimitInfo, requestID string, receipt []byte,
) verdictHeaders {
	label, retryAfterSeconds := result.Label, roundUpToSeconds(result.RetryAfterMs)
	var scratch [384]byte
	buffer := append(append(scratch[:0], '"'), label.Limit...)
	buffer = appendLabeledInt(buffer, `";r=`, result.RemainingMilli/bucket.MilliPerUnit)
	if !result.Allowed {
		// The parameter t is the time until more quota is available.
		buffer = appendLabeledInt(buffer, ";t=", retryAfterSeconds)
	}
	buffer = append(append(buffer, "\n\""...), label.Limit...)
	buffer = appendLabeledInt(buffer, `";q=`, label.CapacityUnits)
	buffer = appendLabeledInt(buffer, ";w=", roundUpToSeconds(label.FullRefillMs))
	if limit.CountsCost {
		// The default unit of the parameter q is requests.
		buffer = append(buffer, `;quorumgate-unit="cost"`...)
	}
	buffer = append(buffer, '\n')
	if !result.Allowed {
		buffer = strconv.AppendInt(buffer, retryAfterSeconds, 10)
	}
	buffer = hex.AppendEncode(append(buffer, '\n'), receipt)
	buffer = append(append(buffer, '\n'), requestID...)
	lines := strings.SplitN(string(buffer), "\n", 5)
	return verdictHeaders{lines[0:1:1], lines[1:2:2], lines[2:3:3], lines[3:4:4], lines[4:5:5]}
}

func (h *verdictHeaders) setRequestID(header http.Header) {
	header[sdkerror.HeaderOpenAIRequestID], header[sdkerror.HeaderAnthropicRequestID] = h.requestID, h.requestID
}

func (h *verdictHeaders) setRateLimit(header http.Header) {
	header["RateLimit"], header["RateLimit-Policy"] = h.rateLimit, h.rateLimitPolicy
	if h.retryAfter[0] != "" {
		header["Retry-After"] = h.retryAfter
	}
}

func roundUpToSeconds(durationMs int64) int64 { return (durationMs + 999) / 1000 }
