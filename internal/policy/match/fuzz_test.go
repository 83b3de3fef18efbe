package match_test

import (
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

func newAgentRequest(agent, address string) match.Request {
	return match.Request{
		Signals: signals.Normalize(&signals.Input{UserAgent: agent, IP: address}, &policy.SignalTrust{}, 0),
	}
}

func TestSingleByteUserAgentSubstringMatches(t *testing.T) {
	rule := &policy.Rule{Match: policy.Conditions{UserAgents: []string{"i"}}}
	if !matchesRule(rule, newAgentRequest("xI", "")) || matchesRule(rule, newAgentRequest("xy", "")) {
		t.Error("expected the substring to match xI and not xy")
	}
}

func FuzzEveryAcceptedRuleCanBeMatched(f *testing.F) {
	for _, c := range clauses {
		f.Add(c.text, "ip_prefix/0/128", "my cURL", "10.1.2.3")
	}
	f.Add("user_agents: [İ]", "ip", "İ", "::1")
	f.Add("user_agents: [İİ, \u212a\u212a]", "attribute.a", "\xff", "")
	f.Add("time_of_day: {from: '22:00', to: '06:00', zone: Mars/Olympus}", "", "", "fe80::1%eth0")
	f.Fuzz(func(t *testing.T, conditions, countBy, agent, address string) {
		rule, err := policy.ParseRule(
			[]byte("{name: r, limit: {capacity: 1, refill: 1/s}, match: {" + conditions +
				"}, count_by: [" + countBy + "]}"),
		)
		if err != nil {
			return
		}
		request := newAgentRequest(agent, address)
		match.ComputeKey(rule, &request)
		isMatch := matchesRule(rule, request)
		if request.Suspect = true; isMatch && !matchesRule(rule, request) {
			t.Error("the rule matches without Suspect but not with it")
		}
	})
}
