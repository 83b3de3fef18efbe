package match_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

func mustParseRule(t testing.TB, fields string) *policy.Rule {
	rule, err := policy.ParseRule([]byte("{name: r, limit: {capacity: 1, refill: 1/s}, " + fields + "}"))
	if err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return rule
}

// clause is a condition in policy syntax with a reference implementation.
type clause struct {
	text     string
	signal   policy.SignalSet
	evaluate func(*match.Request) bool
}

func inRange(request *match.Request, ranges ...string) bool {
	return slices.ContainsFunc(ranges,
		func(r string) bool { return netip.MustParsePrefix(r).Contains(request.Signals.IP) })
}

var clauses = []clause{
	{
		"routes: [a, b]",
		0,
		func(request *match.Request) bool {
			return slices.Contains(request.Routes, "a") || slices.Contains(request.Routes, "b")
		},
	},
	{"models: m", 0, func(request *match.Request) bool { return request.Model != "n" }},
	{"tenants: [t]", 0, func(request *match.Request) bool { return request.Tenant == "t" }},
	{"principals: [p]", 0, func(request *match.Request) bool { return request.Principal == "p" }},
	{"anonymous: false", 0, func(request *match.Request) bool { return request.Principal != "" }},
	{"cost_at_least: 5", 0, func(request *match.Request) bool { return request.CostUnits >= 5 }},
	{
		"ips: [10.0.0.0/8, '2001:db8::/32']",
		policy.SignalIP,
		func(request *match.Request) bool { return inRange(request, "10.0.0.0/8", "2001:db8::/32") },
	},
	{"ips: 10.1.2.3", policy.SignalIP, func(request *match.Request) bool { return inRange(request, "10.1.2.3/32") }},
	{"asns: [1]", policy.SignalASN, func(request *match.Request) bool { return request.Signals.ASN == 1 }},
	{
		"ja3: " + strings.Repeat("A", 32),
		policy.SignalJA3,
		func(request *match.Request) bool { return request.Signals.JA3 == strings.Repeat("a", 32) },
	},
	{
		"ja4: t13d_aaaaaa",
		policy.SignalJA4,
		func(request *match.Request) bool { return request.Signals.JA4 == "t13d_aaaaaa" },
	},
	{
		"countries: [no]",
		policy.SignalCountry,
		func(request *match.Request) bool { return request.Signals.Country == "NO" },
	},
	{
		"user_agents: [Curl, cuba]",
		policy.SignalUserAgent,
		func(request *match.Request) bool { return request.Signals.UserAgent == "my cURL" },
	},
	{
		"user_agents: my",
		policy.SignalUserAgent,
		func(request *match.Request) bool { return strings.HasPrefix(request.Signals.UserAgent, "my") },
	},
	{
		"bot_score_below: 30",
		policy.SignalBotScore,
		func(request *match.Request) bool { return request.Signals.BotScore < 30 },
	},
	{
		"verified_bot: false",
		policy.SignalVerifiedBot,
		func(request *match.Request) bool { return !request.Signals.VerifiedBot },
	},
}

func drawOneOf[T any](t *rapid.T, options ...T) T { return rapid.SampledFrom(options).Draw(t, "value") }

func drawRequest(t *rapid.T) *match.Request {
	return &match.Request{
		Tenant:    drawOneOf(t, "t", "u"),
		Principal: drawOneOf(t, "", "p", "q"),
		Model:     drawOneOf(t, "", "m", "n"),
		CostUnits: drawOneOf[int64](t, 4, 5),
		Routes:    drawOneOf(t, []string{"a"}, []string{""}, []string{"c", "b"}),
		Suspect:   drawOneOf(t, false, true),
		Signals: signals.Normalize(&signals.Input{
			IP:          drawOneOf(t, "", "10.1.2.3", "::ffff:10.9.9.9", "11.0.0.1", "2001:db8::1", "2001:db9::1"),
			ASN:         drawOneOf[uint32](t, 0, 1, 2),
			JA3:         drawOneOf(t, "", "x", strings.Repeat("a", 32)),
			JA4:         drawOneOf(t, "", "x", "t13d_aaaaaa"),
			Country:     drawOneOf(t, "", "no", "SE"),
			UserAgent:   drawOneOf(t, "", "my cURL", "my cur", "c"),
			BotScore:    drawOneOf(t, 0, 1, 29, 30),
			VerifiedBot: drawOneOf(t, nil, new(true), new(false)),
		}, &policy.SignalTrust{}, 0),
	}
}

func TestIndexAgreesWithLinearScan(t *testing.T) {
	var rules []*policy.Rule
	clausesByRule := map[*policy.Rule][]clause{}
	for i, a := range clauses {
		for _, b := range clauses[:i] {
			if a.text[:3] != b.text[:3] {
				rules = append(rules, mustParseRule(t, "match: {"+a.text+", "+b.text+"}"))
				clausesByRule[rules[len(rules)-1]] = []clause{a, b}
			}
		}
	}
	proptest.Check(t, func(t *rapid.T) {
		chosen := rules[rapid.IntRange(0, len(rules)-1).Draw(t, "from"):]
		chosen, request := chosen[:min(len(chosen), drawOneOf(t, 1, 3, 200))], drawRequest(t)
		var expected []*policy.Rule
		expectedDegraded := false
		for _, rule := range chosen {
			isCandidate, lacksSignal := true, false
			for _, c := range clausesByRule[rule] {
				missing := c.signal&^request.Signals.Known != 0
				isCandidate, lacksSignal = isCandidate && (missing || c.evaluate(request)), lacksSignal || missing
			}
			if expectedDegraded = expectedDegraded ||
				isCandidate && lacksSignal; isCandidate &&
				(!lacksSignal || request.Suspect) {
				expected = append(expected, rule)
			}
		}
		if actual, degraded := match.NewIndex(chosen).
			Match(nil, request); !slices.Equal(actual, expected) ||
			degraded != expectedDegraded {
			t.Fatalf("%+v: %d matches and degraded %t, expected %d and %t",
				request, len(actual), degraded, len(expected), expectedDegraded)
		}
	})
}

func matchesRule(rule *policy.Rule, request match.Request) bool {
	matched, _ := match.NewIndex([]*policy.Rule{rule}).Match(nil, &request)
	return len(matched) == 1
}

func TestTimeOfDayUsesZoneAndWrapsAroundMidnight(t *testing.T) {
	night := mustParseRule(t, "match: {time_of_day: {from: '22:00', to: '06:00', zone: Europe/Paris}}")
	for utc, expected := range map[string]bool{
		"2027-01-10 20:59:59": false, "2027-01-10 21:00:00": true, "2027-01-11 04:59:59": true,
		"2027-01-11 05:00:00": false,
		"2027-07-10 20:00:00": true, "2027-07-11 04:00:00": false,
	} {
		at, _ := time.Parse(time.DateTime, utc)
		if matchesRule(night, match.Request{CalendarMs: at.UnixMilli()}) != expected {
			t.Errorf("at %s UTC, expected %t", utc, expected)
		}
	}
}

func TestExceptionsApplyOnlyToAuthenticatedCallers(t *testing.T) {
	rule := mustParseRule(t, "match: {}, except: [{tenant: partner}, {tenant: acme, principal: crawler}]")
	for caller, expected := range map[[2]string]bool{
		{"partner", "any"}: false, {"partner", ""}: true, {"acme", "crawler"}: false, {"acme", "other"}: true,
		{"other", "crawler"}: true,
	} {
		if matchesRule(rule, match.Request{Tenant: caller[0], Principal: caller[1]}) != expected {
			t.Errorf("%q: expected %t", caller, expected)
		}
	}
}

func TestComputeKeyGroupsRequestsByCharacteristic(t *testing.T) {
	fromAddress := func(address string) match.Request {
		return match.Request{Signals: signals.Values{IP: netip.MustParseAddr(address)}}
	}
	withLogin := func(name string) match.Request { return match.Request{Attributes: map[string]string{"login": name}} }
	for _, c := range []struct {
		countBy          string
		one, same, other match.Request
	}{
		{"ip_prefix", fromAddress("10.0.0.1"), fromAddress("10.0.0.200"), fromAddress("10.0.1.1")},
		{"ip", fromAddress("2001:db8::1"), fromAddress("2001:db8::ffff"), fromAddress("2001:db8:0:1::1")},
		{"ip_prefix/16/32", fromAddress("10.0.0.1"), fromAddress("10.0.9.1"), fromAddress("10.1.0.1")},
		{"attribute.login", withLogin("ann"), withLogin(" Ann "), withLogin("bob")},
		{
			"principal", match.Request{Tenant: "a", Principal: "p"},
			match.Request{Tenant: "a", Principal: "p", Session: "s"}, match.Request{Tenant: "b", Principal: "p"},
		},
		{
			"session", match.Request{Principal: "p"}, match.Request{Principal: "p", APIKey: "k"},
			match.Request{Principal: "q", Session: "p"},
		},
		{
			"tenant, model", match.Request{Tenant: "ab", Model: "c"},
			match.Request{Tenant: "ab", Model: "c", Principal: "p"}, match.Request{Tenant: "a", Model: "bc"},
		},
	} {
		rule := mustParseRule(t, "match: {}, count_by: ["+c.countBy+"]")
		if key := match.ComputeKey(rule, &c.one); key != match.ComputeKey(rule, &c.same) ||
			key == match.ComputeKey(rule, &c.other) {
			t.Errorf("count_by %s groups the requests incorrectly", c.countBy)
		}
	}
}

func BenchmarkMatchOneOf100Rules(b *testing.B) {
	var rules []*policy.Rule
	for i := range 100 {
		condition := []string{
			"asns: [%d], bot_score_below: 30", "ips: [10.%d.0.0/16]", "user_agents: [bot%d]", "tenants: [t%d]",
		}[i%4]
		rules = append(rules, mustParseRule(b, "match: {"+fmt.Sprintf(condition, i+1)+"}"))
	}
	index, matched := match.NewIndex(rules), make([]*policy.Rule, 0, 8)
	request := match.Request{
		Signals: signals.Normalize(
			&signals.Input{IP: "192.0.2.1", ASN: 5, BotScore: 3, UserAgent: "OpenAI/Python 1.99.0"},
			&policy.SignalTrust{},
			0,
		),
	}
	for b.Loop() {
		if matched, _ = index.Match(matched[:0], &request); len(matched) != 1 {
			b.Fatal(len(matched))
		}
	}
}
