package admission

import (
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

// ruleMatcher matches requests against the rules of one View. The zero value has no rules.
type ruleMatcher struct {
	view           *fsm.View
	gateway        policy.Gateway
	calendarTimeMs int64
	// lastMatches is reused if the next request has the same matches.
	lastMatches fsm.RuleMatches
	arena       binenc.StringArena
}

func (c *Controller) newRuleMatcher(view *fsm.View, gatewayName string) ruleMatcher {
	if len(view.Rules.All()) == 0 {
		return ruleMatcher{}
	}
	return ruleMatcher{view: view, gateway: view.Policy.Gateway(gatewayName), calendarTimeMs: c.readCalendarMs(view)}
}

func (c *Controller) readCalendarMs(view *fsm.View) int64 {
	return c.options.Cluster.NowMs() + view.CalendarOffsetMs
}

func (m *ruleMatcher) hasRules() bool { return m.view != nil }

// matchRequest matches a request that includes its signals. It takes the model and cost from command.
func (m *ruleMatcher) matchRequest(request *Request, command *fsm.Request) fsm.RuleMatches {
	route := m.view.Policy.Route(request.Route)
	if route == nil {
		route = &m.view.Policy.Unmatched
	}
	input := match.Request{Routes: []string{request.Route}, Suspect: route.SuspectWithoutSignals}
	if len(request.Attributes) > 0 {
		input.Attributes = signals.NormalizeAttributes(request.Attributes, &m.gateway.Signals)
	}
	if request.Signals != nil {
		input.Signals = signals.Normalize(request.Signals, &m.gateway.Signals, m.calendarTimeMs)
	}
	return m.encodeMatches(&input, request, command)
}

// matchForwarded matches a forwarded request under every route that it can resolve
// to, so that a non-canonical path cannot bypass a rule.
func (m *ruleMatcher) matchForwarded(call *forwardedCall, command *fsm.Request) fsm.RuleMatches {
	input := match.Request{
		Signals:        signals.ReadHeaders(call.Header, &m.gateway, m.calendarTimeMs),
		Attributes:     signals.ReadAttributes(call.Header, &m.gateway.Signals),
		HasCredentials: call.hasCredentials,
	}
	for _, route := range call.routes {
		input.Routes = append(input.Routes, route.Name)
		input.Suspect = input.Suspect || route.SuspectWithoutSignals
	}
	return m.encodeMatches(&input, &call.decision().Request, command)
}

func (m *ruleMatcher) encodeMatches(input *match.Request, request *Request, command *fsm.Request) fsm.RuleMatches {
	input.Tenant, input.Principal = request.TenantID, request.PrincipalID
	input.APIKey, input.Session = request.APIKeyID, request.SessionID
	input.Model, input.CostUnits, input.CalendarMs = command.Model, command.CostUnits, m.calendarTimeMs
	rules, isDegraded := m.view.Rules.Index().Match(make([]*policy.Rule, 0, 8), input)
	buffer := fsm.AppendRuleMatchesHeader(make([]byte, 0, 256), input.Signals.Known, isDegraded)
	for _, rule := range rules {
		buffer = fsm.AppendRuleMatch(buffer, rule.Name, match.ComputeKey(rule, input))
	}
	if string(buffer) != string(m.lastMatches) {
		m.lastMatches = fsm.RuleMatches(m.arena.CopyString(buffer))
	}
	return m.lastMatches
}
