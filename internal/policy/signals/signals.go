package signals

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// maxUserAgentBytes is the length of the User-Agent prefix that rules search.
const maxUserAgentBytes = 1024

// Indexes into policy.SignalTrust.Headers, in the order of policy.SignalNames.
const (
	ipIndex = iota
	asnIndex
	ja3Index
	ja4Index
	countryIndex
	userAgentIndex
	botScoreIndex
	verifiedBotIndex
)

// Input holds the signals of one request as a gateway reports them, before they are normalized. A zero
// field is an absent signal.
type Input struct {
	IP        string
	ASN       uint32
	JA3       string
	JA4       string
	Country   string
	UserAgent string
	// BotScore ranges from 1 (a bot) to 99 (a person).
	BotScore    int
	VerifiedBot *bool
	// ObservedAtMs is the Unix time at which the signals were collected. Zero means now.
	ObservedAtMs int64
}

// Values holds the normalized signals of one request. A field is valid only if its signal is in
// Known.
type Values struct {
	Known policy.SignalSet
	// Malformed holds the signals that were present but could not be parsed. Such a signal
	// satisfies every rule condition on it.
	Malformed   policy.SignalSet
	IP          netip.Addr
	ASN         uint32
	JA3, JA4    string
	Country     string
	UserAgent   string
	BotScore    int
	VerifiedBot bool
}

// Validate returns an error if input is invalid under any policy. It accepts every value that an
// end client controls, so that an end client cannot cause an error.
func Validate(input *Input) error {
	switch {
	case input.IP != "" && !ParseClientAddress("", []string{input.IP}, 1).IsValid():
		return fmt.Errorf("signals.ip must be an IPv4 or IPv6 address, or a list that ends in one, not %.64q", input.IP)
	case input.BotScore < 0 || input.BotScore > 99:
		return fmt.Errorf("signals.bot_score must be from 1 (a bot) to 99, or 0 if not evaluated, not %d",
			input.BotScore)
	case input.Country != "" && len(input.Country) != 2:
		return fmt.Errorf("signals.country must be a code of two letters, not %.16q", input.Country)
	case input.ObservedAtMs < 0:
		return fmt.Errorf("signals.observed_at_ms must be a Unix time in milliseconds, not %d", input.ObservedAtMs)
	case max(len(input.JA3), len(input.JA4)) > policy.MaxIdentifierBytes:
		return fmt.Errorf("signals.ja3 and signals.ja4 must be at most %d bytes", policy.MaxIdentifierBytes)
	}
	return nil
}

// Normalize returns the signals of input in canonical form. It returns none if trust disables
// signals, or if input is stale at the Unix time nowMs.
func Normalize(input *Input, trust *policy.SignalTrust, nowMs int64) (values Values) {
	if trust.Disabled || input.ObservedAtMs != 0 && !isFresh(input.ObservedAtMs, trust, nowMs) {
		return values
	}
	values = Values{
		ASN:         input.ASN,
		JA3:         strings.ToLower(input.JA3),
		JA4:         strings.ToLower(input.JA4),
		Country:     strings.ToUpper(input.Country),
		UserAgent:   input.UserAgent[:min(len(input.UserAgent), maxUserAgentBytes)],
		BotScore:    input.BotScore,
		VerifiedBot: input.VerifiedBot != nil && *input.VerifiedBot,
	}
	for i, isKnown := range [...]bool{
		asnIndex:         values.ASN != 0,
		ja3Index:         values.JA3 != "",
		ja4Index:         values.JA4 != "",
		countryIndex:     len(values.Country) == 2 && values.Country != "XX", // Cloudflare sends XX for unknown.
		userAgentIndex:   values.UserAgent != "",
		botScoreIndex:    1 <= values.BotScore && values.BotScore <= 99,
		verifiedBotIndex: input.VerifiedBot != nil,
	} {
		if isKnown {
			values.Known |= 1 << i
		}
	}
	if input.IP != "" {
		values.setAddress(ParseClientAddress("", []string{input.IP}, trust.AddressHop))
	}
	return values
}

// setAddress records the result of parsing an address that was sent.
func (values *Values) setAddress(address netip.Addr) {
	if values.IP = address; address.IsValid() {
		values.Known |= policy.SignalIP
	} else {
		values.Malformed |= policy.SignalIP
	}
}

// ReadHeaders returns the normalized signals in the headers that gateway is trusted to set. nowMs
// is a Unix time.
func ReadHeaders(header http.Header, gateway *policy.Gateway, nowMs int64) (values Values) {
	trust := &gateway.Signals
	getSignal := func(signal int) string { return GetSingleHeader(header, trust.Headers[signal]) }
	input := Input{JA3: getSignal(ja3Index), JA4: getSignal(ja4Index), Country: getSignal(countryIndex)}
	input.UserAgent = strings.Join(header[trust.Headers[userAgentIndex]], " ")
	if asn, ok := parseBoundedInt(getSignal(asnIndex), 1<<32-1); ok {
		input.ASN = uint32(asn)
	}
	if score, ok := parseBoundedInt(getSignal(botScoreIndex), 100); ok && trust.HighScoreIsBot {
		input.BotScore = min(max(100-int(score), 1), 99)
	} else if ok {
		input.BotScore = int(score)
	}
	if verified := getSignal(verifiedBotIndex); verified == "true" || verified == "false" {
		input.VerifiedBot = new(verified == "true")
	}
	addressHeader := trust.Headers[ipIndex]
	if trust.ObservedAtHeader != "" {
		seconds, _ := parseBoundedInt(GetSingleHeader(header, trust.ObservedAtHeader), 1<<40)
		if !isFresh(seconds*1000, trust, nowMs) {
			input, addressHeader = Input{}, ""
		}
	}
	// The gateway's peer address is only a fallback, because behind a CDN it is the CDN's address.
	if trust.Headers[ipIndex] == "" {
		addressHeader = gateway.ClientAddressHeader
	}
	values = Normalize(&input, trust, nowMs)
	if lines := header[addressHeader]; len(lines) > 0 && !trust.Disabled {
		values.setAddress(ParseClientAddress(addressHeader, lines, trust.AddressHop))
	}
	return values
}

// GetSingleHeader returns the value of the header name if it has exactly one, and "" otherwise.
func GetSingleHeader(header http.Header, name string) string {
	if values := header[name]; len(values) == 1 {
		return values[0]
	}
	return ""
}

func isFresh(observedAtMs int64, trust *policy.SignalTrust, nowMs int64) bool {
	return nowMs-trust.MaxAgeMs <= observedAtMs && observedAtMs <= nowMs+trust.MaxAgeMs
}

func parseBoundedInt(text string, maxValue int64) (int64, bool) {
	if text == "" {
		return 0, false // A failed ParseInt allocates an error.
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > maxValue {
		return 0, false
	}
	return n, true
}
