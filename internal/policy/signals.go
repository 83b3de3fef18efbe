package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/goccy/go-yaml/ast"
)

// SignalSet is a bit set of signals: properties of a request's source that a gateway reports. The
// bit values are persisted and must not change.
type SignalSet uint8

// The signals.
const (
	SignalIP SignalSet = 1 << iota
	SignalASN
	SignalJA3
	SignalJA4
	SignalCountry
	SignalUserAgent
	SignalBotScore
	SignalVerifiedBot
)

// SignalNames holds the name of each signal, indexed by bit position.
var SignalNames = [...]string{"ip", "asn", "ja3", "ja4", "country", "user_agent", "bot_score", "verified_bot"}

// Names returns the names of the signals in s.
func (s SignalSet) Names() (names []string) {
	for i, name := range SignalNames {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

const (
	defaultSignalAgeMs = 30 * secondMs
	maxAttributes      = 16
)

// SignalTrust configures which of a gateway's signals are trusted.
type SignalTrust struct {
	// Disabled ignores all signals, including those in the body of a /v1/consume request.
	Disabled bool
	MaxAgeMs int64
	// Headers holds the header from which /v1/gate reads each signal, indexed like SignalNames. A
	// signal with an empty header name is ignored.
	Headers [len(SignalNames)]string
	// AddressHop is the position of the client address in a list, counted from 1 at
	// the end. Zero, the default, means 1.
	AddressHop int
	// ObservedAtHeader, if set, names a required header with the Unix time in seconds at which the
	// signals were collected.
	ObservedAtHeader string
	// HighScoreIsBot is true if the bot score header ranges from 0 (a person) to 100 (a bot).
	HighScoreIsBot bool
	// Attributes maps each attribute name to its header.
	Attributes map[string]string
}

// edgeHeaders holds the default signal headers of each CDN. It lists only headers that the CDN
// overwrites, by default or with a single setting, because an end client could forge any other.
var edgeHeaders = map[string][len(SignalNames)]string{
	"cloudflare": {
		"Cf-Connecting-Ip", "", "Cf-Ja3-Hash", "Cf-Ja4", "Cf-Ipcountry", "User-Agent", "Cf-Bot-Score",
		"Cf-Verified-Bot",
	},
	"akamai": {"True-Client-Ip", "", "", "", "", "User-Agent", "", ""},
	"none":   {5: "User-Agent"},
}

func readSignalTrust(section value) SignalTrust {
	trust := SignalTrust{MaxAgeMs: defaultSignalAgeMs}
	if !section.isPresent() {
		return trust
	}
	if flag, ok := section.node.(*ast.BoolNode); ok && !flag.Value {
		return SignalTrust{Disabled: true}
	}
	fields := section.readFields("edge", "max_age", "headers", "attributes")
	edges := []string{"none", "cloudflare", "akamai"}
	edge := edges[fields.get("edge").readEnum(edges...)]
	trust.MaxAgeMs = fields.get("max_age").readDurationMsOr(defaultSignalAgeMs, secondMs, dayMs)
	trust.HighScoreIsBot = edge == "akamai"
	headers := fields.get("headers").readFields(append(SignalNames[:], "observed_at")...)
	for i, name := range SignalNames {
		trust.Headers[i] = headers.get(name).readStringOr(edgeHeaders[edge][i], value.readHeaderName)
	}
	trust.ObservedAtHeader = headers.get("observed_at").readStringOr("", value.readHeaderName)
	trust.Attributes = map[string]string{}
	for _, e := range fields.get("attributes").readMapping(maxAttributes).entries {
		e.reportError(checkName(e.key))
		trust.Attributes[e.key] = e.readHeaderName()
	}
	return trust
}

func (t *SignalTrust) formatSummary() string {
	if t.Disabled {
		return "disabled"
	}
	parts := []string{"max_age " + formatDuration(t.MaxAgeMs), formatQuotedList("observed_at", t.ObservedAtHeader)}
	for i, header := range t.Headers {
		parts = append(parts, formatQuotedList(SignalNames[i], header))
	}
	if t.AddressHop > 1 {
		parts = append(parts, fmt.Sprint("client_address_hop ", t.AddressHop))
	}
	if t.HighScoreIsBot {
		parts = append(parts, "a high score is a bot")
	}
	for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
		parts = append(parts, fmt.Sprintf("attribute %s %q", name, t.Attributes[name]))
	}
	return joinNonEmpty(parts)
}
