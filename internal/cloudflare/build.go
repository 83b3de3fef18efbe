package cloudflare

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxPolicyBytes is the maximum size of the input of BuildRule.
const MaxPolicyBytes = 16 << 20

// maxExpressionLength is Cloudflare's limit in characters. BuildRule emits only ASCII.
const maxExpressionLength = 4096

// Rule is a Cloudflare rule in the phase http_ratelimit.
type Rule struct {
	// ID is assigned by Cloudflare. Ref is chosen by the caller, and identifies the rule in
	// SyncRule.
	ID          string    `json:"id,omitzero"`
	Ref         string    `json:"ref,omitzero"`
	Description string    `json:"description"`
	Enabled     bool      `json:"enabled"`
	Action      string    `json:"action"`
	Expression  string    `json:"expression"`
	RateLimit   RateLimit `json:"ratelimit"`
}

// RateLimit holds the counting parameters of a Rule.
type RateLimit struct {
	Characteristics []string `json:"characteristics"`
	PeriodSeconds   int64    `json:"period"`
	// RequestsPerPeriod is a JSON integer of any size. Cloudflare validates its range.
	RequestsPerPeriod jsontext.Value `json:"requests_per_period"`
	MitigationSeconds int64          `json:"mitigation_timeout"`
}

var (
	policyFields = []string{
		"asns", "bot_score_below", "host", "ja4_fingerprints", "mitigation_seconds", "path", "period_seconds",
		"requests_per_period",
	}
	periodsSeconds     = []int64{10, 60, 120, 300, 600, 3600}
	mitigationsSeconds = slices.Concat([]int64{0}, periodsSeconds, []int64{86400})

	byteOrderMarks = []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}

	hostPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
	pathPattern = regexp.MustCompile(`^/[A-Za-z0-9/_~.%-]*$`)
	ja4Pattern  = regexp.MustCompile(`^[a-z0-9_]{10,80}$`)
)

// BuildRule validates policy, a JSON object with the keys in policyFields, and returns the
// corresponding rule, disabled.
func BuildRule(policy []byte) (Rule, error) {
	fields, err := readFields(policy)
	if err != nil {
		return Rule{}, err
	}
	host, hostOK := parseMatchingString(fields["host"], hostPattern)
	path, pathOK := parseMatchingString(fields["path"], pathPattern)
	score, scoreOK := parseBoundedInt(fields["bot_score_below"], 2, 100)
	period, periodOK := parseBoundedInt(fields["period_seconds"], 0, 86400)
	mitigation, mitigationOK := parseBoundedInt(fields["mitigation_seconds"], 0, 86400)
	asns, asnsOK := parseSortedSet(fields["asns"],
		func(v jsontext.Value) (int64, bool) { return parseBoundedInt(v, 1, 1<<32-1) })
	ja4s, ja4sOK := parseSortedSet(fields["ja4_fingerprints"],
		func(v jsontext.Value) (string, bool) { return parseMatchingString(v, ja4Pattern) })
	requests := fields["requests_per_period"]
	for _, check := range []struct {
		ok              bool
		field, expected string
	}{
		{hostOK, "host", "one host name in lower-case ASCII"},
		{pathOK, "path", "one path that starts with /, of letters, digits and / _ ~ . % -"},
		{scoreOK, "bot_score_below", "an integer from 2 to 100"},
		{periodOK && slices.Contains(periodsSeconds, period), "period_seconds", fmt.Sprint("one of ", periodsSeconds)},
		{
			mitigationOK && slices.Contains(mitigationsSeconds, mitigation), "mitigation_seconds",
			fmt.Sprint("one of ", mitigationsSeconds),
		},
		{
			string(requests) != "0" && strings.Trim(string(requests), "0123456789") == "", "requests_per_period",
			"an integer above 0",
		},
		{asnsOK, "asns", "a list of one or more integers from 1 to 4294967295"},
		{ja4sOK, "ja4_fingerprints", "a list of one or more strings, each of 10 to 80 lower-case letters, digits or _"},
	} {
		if !check.ok {
			return Rule{}, fmt.Errorf("%s must be %s", check.field, check.expected)
		}
	}
	rule := Rule{
		Description: "AI endpoint: aggregate a reviewed suspicious traffic set",
		Action:      "block",
		Expression: fmt.Sprintf(`(http.host eq %q and http.request.method eq "POST" and http.request.uri.path eq %q`+
			` and cf.bot_management.score ge 1 and cf.bot_management.score lt %d`+
			` and not cf.bot_management.verified_bot`+
			` and ip.src.asnum in {%s} and cf.bot_management.ja4 in {%s})`,
			host, path, score, strings.Trim(fmt.Sprint(asns), "[]"), strings.Trim(fmt.Sprintf("%q", ja4s), "[]")),
		RateLimit: RateLimit{
			Characteristics: []string{"cf.colo.id", "http.host", "http.request.uri.path"},
			PeriodSeconds:   period, RequestsPerPeriod: requests, MitigationSeconds: mitigation,
		},
	}
	if len(rule.Expression) > maxExpressionLength {
		return Rule{}, fmt.Errorf("the rule expression has %d characters (Cloudflare's maximum %d): "+
			"shorten ja4_fingerprints (%d entries), asns (%d entries) or path",
			len(rule.Expression), maxExpressionLength, len(ja4s), len(asns))
	}
	return rule, nil
}

func readFields(policy []byte) (fields map[string]jsontext.Value, err error) {
	switch {
	case len(policy) > MaxPolicyBytes:
		return nil, fmt.Errorf("the file is larger than %d bytes", MaxPolicyBytes)
	case slices.ContainsFunc(byteOrderMarks, func(mark string) bool { return bytes.HasPrefix(policy, []byte(mark)) }):
		return nil, errors.New("the file starts with a byte-order mark: save it as plain UTF-8")
	}
	err = json.Unmarshal(policy, &fields)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("not valid JSON at byte %d (%s): %w", syntax.ByteOffset, syntax.JSONPointer, syntax.Err)
	}
	if names := slices.Sorted(maps.Keys(fields)); err != nil || !slices.Equal(names, policyFields) {
		return nil, fmt.Errorf("the file must be an object with exactly the fields %q; it has %.40q",
			policyFields, names[:min(len(names), 16)])
	}
	return fields, nil
}

func parseMatchingString(value jsontext.Value, pattern *regexp.Regexp) (text string, ok bool) {
	ok = json.Unmarshal(value, &text) == nil && pattern.MatchString(text)
	return text, ok
}

func parseBoundedInt(value jsontext.Value, minValue, maxValue int64) (int64, bool) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	return n, err == nil && minValue <= n && n <= maxValue
}

// parseSortedSet parses a non-empty JSON list with read, and returns its items sorted and
// deduplicated.
func parseSortedSet[T cmp.Ordered](value jsontext.Value, read func(jsontext.Value) (T, bool)) (set []T, ok bool) {
	var items []jsontext.Value
	if json.Unmarshal(value, &items) != nil {
		return nil, false
	}
	for _, item := range items {
		member, ok := read(item)
		if !ok {
			return nil, false
		}
		set = append(set, member)
	}
	slices.Sort(set)
	return slices.Compact(set), len(set) > 0
}
