package policy

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/quorumgate/quorumgate/bucket"
)

var (
	countryPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]$`)
	ja3Pattern     = regexp.MustCompile(`^[0-9A-Fa-f]{32}$`)
	ja4Pattern     = regexp.MustCompile(`^[0-9A-Za-z_]{10,80}$`)
	zonePattern    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9/_+-]{0,63}$`)
)

func readConditions(section value) Conditions {
	fields := section.readFields("routes", "models", "tenants", "principals", "tiers", "anonymous", "cost_at_least",
		"time_of_day", "ips", "asns", "ja3", "ja4", "countries", "user_agents", "bot_score_below", "verified_bot")
	return Conditions{
		Routes:      readOneOrMany(fields.get("routes"), value.readName),
		Models:      readOneOrMany(fields.get("models"), value.readModelName),
		Tenants:     readOneOrMany(fields.get("tenants"), value.readIdentifier),
		Principals:  readOneOrMany(fields.get("principals"), value.readIdentifier),
		Tiers:       readOneOrMany(fields.get("tiers"), value.readName),
		Anonymous:   fields.get("anonymous").readOptionalBool(),
		CostAtLeast: fields.get("cost_at_least").readIntOr(0, 1, bucket.MaxUnits),
		TimeOfDay:   readTimeOfDay(fields.get("time_of_day")),

		IPs:  readOneOrMany(fields.get("ips"), value.readIPPrefix),
		ASNs: readOneOrMany(fields.get("asns"), func(v value) uint32 { return uint32(v.readInt(1, 1<<32-1)) }),
		JA3s: readOneOrMany(fields.get("ja3"), func(v value) string {
			return strings.ToLower(v.readMatchingScalar(ja3Pattern, "a JA3 hash of 32 hex digits"))
		}),
		JA4s: readOneOrMany(fields.get("ja4"), func(v value) string {
			return strings.ToLower(v.readMatchingScalar(ja4Pattern, "a JA4 fingerprint"))
		}),
		Countries: readOneOrMany(fields.get("countries"), func(v value) string {
			return strings.ToUpper(v.readMatchingScalar(countryPattern, "a country code of two letters"))
		}),
		UserAgents:    readOneOrMany(fields.get("user_agents"), value.readUserAgentSubstring),
		BotScoreBelow: int(fields.get("bot_score_below").readIntOr(0, 2, 100)),
		VerifiedBot:   fields.get("verified_bot").readOptionalBool(),
	}
}

// readOneOrMany reads an optional non-empty list, or a single item.
func readOneOrMany[T any](v value, read func(value) T) (items []T) {
	if !v.isPresent() {
		return nil
	}
	if _, isList := v.node.(*ast.SequenceNode); !isList {
		return []T{read(v)}
	}
	for _, item := range v.readList(1, maxRuleItems) {
		items = append(items, read(item))
	}
	return items
}

func (v value) readOptionalBool() *bool {
	if !v.isPresent() {
		return nil
	}
	return new(v.readBool())
}

func (v value) readMatchingScalar(pattern *regexp.Regexp, expected string) string {
	if _, isScalar := v.node.(ast.ScalarNode); !isScalar || !pattern.MatchString(getScalarText(v.node)) {
		v.reportTypeError(expected)
	}
	return getScalarText(v.node)
}

func (v value) readUserAgentSubstring() string {
	substring := strings.ToLower(v.readIdentifier()) // Lowercasing can reduce the length in bytes.
	if len(substring) < 2 || strings.Contains(substring, "*") {
		v.reportTypeError("two or more characters to search for in the User-Agent, with no wildcards")
	}
	return substring
}

func (v value) readIPPrefix() netip.Prefix {
	text := getScalarText(v.node)
	if address, err := netip.ParseAddr(text); err == nil {
		text = fmt.Sprint(text, "/", address.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || prefix.Addr().Is4In6():
		v.reportTypeError(`an address or a range, such as 192.0.2.0/24 or, in quotes, "2001:db8::/32"`)
	case prefix != prefix.Masked():
		v.reportErrorf("%s has bits set beyond its prefix length: write %s for the range, or %s for the address",
			prefix, prefix.Masked(), prefix.Addr())
	}
	return prefix
}

func readTimeOfDay(section value) *TimeOfDay {
	if !section.isPresent() {
		return nil
	}
	fields := section.readFields("from", "to", "zone")
	interval := &TimeOfDay{
		FromMinute: fields.get("from").readMinuteOfDay(), ToMinute: fields.get("to").readMinuteOfDay(),
		Zone: fields.get("zone").readZoneName(),
	}
	if interval.FromMinute == interval.ToMinute {
		section.reportErrorf("from and to are equal; omit time_of_day to match the whole day")
	}
	return interval
}

func (v value) readMinuteOfDay() int {
	at, err := time.Parse("15:04", strings.Replace(getScalarText(v.node), "24:00", "00:00", 1))
	if err != nil {
		v.reportTypeError(`a time in quotes, such as "22:30"`)
	}
	return at.Hour()*60 + at.Minute()
}
