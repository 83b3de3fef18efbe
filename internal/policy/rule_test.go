package policy_test

import (
	"crypto/ed25519"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	policyPrefix = "version: 1\ntiers: [{name: free, limits: [{name: base, capacity: 1, refill: 1/s}]}]\nrules:\n  - "
	minimalRule  = "{name: r, match: {}, limit: {capacity: 5, refill: 1/s}}"
)

func TestInvalidRuleIsRejectedWithCause(t *testing.T) {
	for _, c := range [][3]string{
		{"match: {}, ", "", "match: is missing"},
		{"name: r", "name: base", "already used by a limit"},
		{"{}", "{routes: [chat]}", `no route named "chat"`},
		{"{}", "{tiers: [gold]}", `no tier named "gold"`},
		{"{}", "{asns: []}", "must have 1 to"},
		{"{}", "{ips: [10.0.0.1/8]}", "write 10.0.0.0/8"},
		{"{}", "{bot_score_below: 1}", "from 2 to 100"},
		{"{}", "{user_agents: ['İ']}", "two or more"},
		{"{}", "{user_agents: ['curl*']}", "no wildcards"},
		{"{}", "{time_of_day: {from: '09:00', to: '17:00', zone: Mars/Olympus}}", "no time zone"},
		{"{}", "{}, action: block", "hold"},
		{"{}", "{}, hold: 5m", "action: block"},
		{"{}", "{}, count_by: [user_agent]", "attribute.NAME"},
		{"{}", "{}, except: [{principal: p}]", "tenant: is missing"},
		{"{}", "{}, except: [{user_agent: Googlebot}]", "unknown key"},
		{"{}", "{}, feedback: {backend: b, floor: 0.1}", "at least one of"},
		{
			"{}", "{}, feedback: {backend: b, floor: 0.1, queue_depth: {relax_below: 5, tighten_above: 5}}",
			"would oscillate",
		},
		{
			"{}", "{}, feedback: {backend: b, floor: 0.1, error_rate: {relax_below: 1, tighten_above: 5}}",
			"not a percentage",
		},
	} {
		text := policyPrefix + strings.Replace(minimalRule, c[0], c[1], 1)
		if _, err := policy.Sign([]byte(text), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))); err == nil ||
			!strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: actual %v, expected %s", c[1], err, c[2])
		}
	}
}

func TestRuleOnASNOrFingerprintAloneHasWarning(t *testing.T) {
	for conditions, expected := range map[string]int{
		"asns: 1, routes: chat": 1, "ja4: t13d_aaaaaa, verified_bot: false": 1,
		"asns: 1, bot_score_below: 30": 0, "asns: 1, ja4: t13d_aaaaaa": 0, "asns: 1, tenants: t": 0, "": 0,
	} {
		rule, err := policy.ParseRule([]byte(strings.Replace(minimalRule, "{}", "{"+conditions+"}", 1)))
		if err != nil || len(rule.Warnings()) != expected {
			t.Errorf("%s: expected %d warnings (%v)", conditions, expected, err)
		}
	}
}
