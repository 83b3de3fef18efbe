package match_test

import (
	"encoding/hex"
	"net/netip"
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

// The expected keys are outputs of the level 1 release. A different key would give a caller a second counter
// during an upgrade.
func TestGoldenRuleKeys(t *testing.T) {
	rule, err := policy.ParseRule([]byte(`{name: caller, match: {}, limit: {capacity: 1, refill: 1/s},
  count_by: [tenant, principal, api_key, session, model, attribute.login]}`))
	if err != nil {
		t.Fatal(err)
	}
	signalRule, err := policy.ParseRule([]byte(`{name: signals, match: {}, limit: {capacity: 1, refill: 1/s},
  count_by: [ip, ip_prefix, asn, country, ja3, ja4]}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name     string
		rule     *policy.Rule
		facts    match.Request
		expected string
	}{
		{"every identifier", rule, match.Request{
			Tenant: "acme", Principal: "ann", APIKey: "k1", Session: "s1", Model: "large",
			Attributes: map[string]string{"login": " Ann "},
		}, "16d3044bc9b6b5b394c2de55e04a7c03"},
		{
			"missing identifiers", rule, match.Request{Tenant: "acme", Principal: "ann"},
			"69c55f571ffb99fb711ec08a2458e9e7",
		},
		{"every signal", signalRule, match.Request{Signals: signals.Values{
			IP: netip.MustParseAddr("192.0.2.7"), ASN: 64500, Country: "FR", JA3: "ja3", JA4: "ja4",
		}}, "38a3d69210b3b9af3fc966974ccdc5f1"},
		{"IPv6", signalRule, match.Request{Signals: signals.Values{IP: netip.MustParseAddr("2001:db8:1:2::7")}},
			"da1b40de1b8b31573cb19d782c88f41d"},
		{"missing signals", signalRule, match.Request{}, "1177e0b5ca7a2d07d414b9180fb9725f"},
	} {
		key := match.ComputeKey(test.rule, &test.facts)
		if actual := hex.EncodeToString(key[:]); actual != test.expected {
			t.Errorf("%s: key is %s, expected %s", test.name, actual, test.expected)
		}
	}
}
