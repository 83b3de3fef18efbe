package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/quorumgate/quorumgate/fsm"
)

const (
	maxLineBytes = 1 << 20
	// A timestamp outside this range, the years 2001 to 2286, is not in Unix seconds.
	minUnixSeconds, maxUnixSeconds = 1e9, 1e10
)

// logEntry is one parsed line of an access log.
type logEntry struct {
	timeMs             int64
	id, edgeID         string
	receipt            fsm.Digest
	dispatched         bool
	status             string
	method, host, path string
}

// entryParser collects the members of one line. It accepts the documented member names and the native names of
// Caddy and Traefik.
type entryParser struct {
	logEntry
	timeMember, dispatchedMember gjson.Result
	// sentID and returnedID are the request ID as quorumgate passed it to the backend or the client. They take
	// precedence over gatewayID, which quorumgate uses only if the policy trusts the gateway.
	sentID, returnedID, gatewayID string
	sentReceipt, returnedReceipt  string
	upstream                      string
	caddyDispatch                 string
	hasDispatchField              bool
}

func parseLine(text []byte) (logEntry, error) {
	if text == nil {
		return logEntry{}, fmt.Errorf("it is longer than %d MiB", maxLineBytes>>20)
	}
	// nginx copies the request path verbatim, so a line may contain invalid UTF-8.
	if text[0] != '{' || !jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return logEntry{}, errors.New(
			"it is not one complete JSON object with unique keys; the access log must be JSON Lines",
		)
	}
	var p entryParser
	gjson.ParseBytes(text).ForEach(p.readMember)
	p.id = cmp.Or(p.sentID, p.returnedID, p.gatewayID)
	p.path, _, _ = strings.Cut(p.path, "?")
	return p.logEntry, cmp.Or(p.readTime(), p.readDispatch(), p.readReceipt())
}

func (p *entryParser) readMember(key, value gjson.Result) bool {
	switch key.Str {
	case "time":
		// Traefik also writes "time", but only in whole seconds.
		if !p.timeMember.Exists() {
			p.timeMember = value
		}
	case "ts":
		p.timeMember = value
	case "StartUTC":
		// Traefik omits the service members if the request was not dispatched.
		p.timeMember, p.hasDispatchField = value, true
	case "request_id", "request_Quorumgate-Request-Id":
		p.sentID = getFieldText(value)
	case "denied_request_id", "downstream_Quorumgate-Request-Id":
		p.returnedID = getFieldText(value)
	case "edge_request_id", "request_Cf-Ray":
		p.edgeID = getFieldText(value)
	case "gateway_request_id":
		p.gatewayID = getFieldText(value)
	case "receipt", "request_Quorumgate-Receipt":
		p.sentReceipt = getFieldText(value)
	case "downstream_Quorumgate-Receipt":
		p.returnedReceipt = getFieldText(value)
	case "resp_headers":
		p.edgeID = cmp.Or(p.edgeID, getFieldText(value.Get("Quorumgate-Edge-Request-Id.0")))
		p.returnedID = cmp.Or(p.returnedID, getFieldText(value.Get("Quorumgate-Request-Id.0")))
		// The Caddy configuration sets this header. A route that bypasses quorumgate does not have it.
		p.caddyDispatch = cmp.Or(getFieldText(value.Get("Quorumgate-Dispatched.0")), "true")
	case "upstream", "ServiceURL", "ServiceAddr":
		p.upstream, p.hasDispatchField = cmp.Or(p.upstream, getFieldText(value)), true
	case "dispatched":
		p.dispatchedMember, p.hasDispatchField = value, true
	case "status", "DownstreamStatus":
		p.status = getFieldText(value)
	case "method", "RequestMethod":
		p.method = getFieldText(value)
	case "host", "RequestHost":
		p.host = getFieldText(value)
	case "path", "uri", "RequestPath":
		p.path = getFieldText(value)
	case "request":
		if value.IsObject() {
			p.method = getFieldText(value.Get("method"))
			p.host, p.path = getFieldText(value.Get("host")), getFieldText(value.Get("uri"))
		}
	}
	return true
}

// getFieldText returns value as a string, or "" for the "-" that gateways write for an absent value.
func getFieldText(value gjson.Result) string {
	if text := value.String(); text != "-" {
		return text
	}
	return ""
}

func (p *entryParser) readTime() error {
	text := getFieldText(p.timeMember)
	if text == "" {
		return errors.New(`it has no "time"`)
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && minUnixSeconds <= seconds &&
		seconds < maxUnixSeconds {
		p.timeMs = int64(seconds*1000 + 0.5)
		return nil
	}
	// The second layout matches strftime's %z.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if parsed, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			p.timeMs = parsed.UnixMilli()
			return nil
		}
	}
	return fmt.Errorf("its time %.64q is neither RFC 3339, with a zone, nor Unix seconds", text)
}

func (p *entryParser) readDispatch() (err error) {
	switch text := getFieldText(p.dispatchedMember); {
	case !p.hasDispatchField && p.caddyDispatch != "":
		p.dispatched = p.caddyDispatch != "false"
	case !p.hasDispatchField:
		return errors.New(`it has neither "upstream" nor "dispatched", so its dispatch status is unknown`)
	case !p.dispatchedMember.Exists():
		p.dispatched = p.upstream != ""
	case text != "":
		if p.dispatched, err = strconv.ParseBool(text); err != nil {
			return fmt.Errorf(`its "dispatched" is %.64q, not true or false`, text)
		}
	}
	return nil
}

func (p *entryParser) readReceipt() error {
	text := cmp.Or(p.sentReceipt, p.returnedReceipt)
	var ok bool
	if p.receipt, ok = fsm.ParseDigest(text); !ok && text != "" {
		return fmt.Errorf("its receipt %.80q is not 64 hex digits", text)
	}
	return nil
}
