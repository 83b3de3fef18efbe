package tuning

import (
	"reflect"
	"slices"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

// ruleMatcher finds the rules of the candidate policy that a recorded request matches. A record contains no
// signals or attributes, but it lists the rules that matched originally.
type ruleMatcher struct {
	candidate *policy.Policy
	// byDigest contains, by name, the rules that can be evaluated on a record alone, with their tenant and
	// principal names replaced by digests.
	byDigest map[string]*policy.Rule
	index    *match.Index
	// unchanged is true for each rule whose selector is the same as in the recorded policy.
	unchanged map[string]bool

	matched  []*policy.Rule
	recorded map[string]match.Key
	buf      []byte
}

func newRuleMatcher(candidate *policy.Policy) *ruleMatcher {
	m := &ruleMatcher{candidate: candidate, byDigest: map[string]*policy.Rule{}, recorded: map[string]match.Key{}}
	var rules []*policy.Rule
	isAttribute := func(c policy.Characteristic) bool { return c.Kind == policy.ByAttribute }
	for _, rule := range candidate.Rules {
		if rule.Signals() == 0 && !slices.ContainsFunc(rule.CountBy, isAttribute) {
			m.byDigest[rule.Name] = hashRuleIdentifiers(*rule)
			rules = append(rules, m.byDigest[rule.Name])
		}
	}
	m.index = match.NewIndex(rules)
	return m
}

func hashRuleIdentifiers(rule policy.Rule) *policy.Rule {
	digest := func(name string) string {
		if name == "" {
			return ""
		}
		return digestToKey(new(fsm.ComputeDigest(name)))
	}
	for _, names := range []*[]string{&rule.Match.Tenants, &rule.Match.Principals} {
		*names = slices.Clone(*names)
		for i, name := range *names {
			(*names)[i] = digest(name)
		}
	}
	rule.Except = slices.Clone(rule.Except)
	for i, e := range rule.Except {
		rule.Except[i] = policy.Exception{Tenant: digest(e.Tenant), Principal: digest(e.Principal)}
	}
	return &rule
}

// digestToKey returns the bytes of d as a string, or "" if d is zero.
func digestToKey(digest *fsm.Digest) string {
	if digest.IsZero() {
		return ""
	}
	return string(digest[:])
}

// setRecordedPolicy prepares for records decided under recorded, and returns the names of the rules that
// cannot be replayed on them.
func (m *ruleMatcher) setRecordedPolicy(recorded *policy.Policy) (unreplayable []string) {
	sameFallbacks := recorded.Unmatched.SuspectWithoutSignals == m.candidate.Unmatched.SuspectWithoutSignals &&
		!slices.ContainsFunc(recorded.Routes, func(r policy.Route) bool {
			updated := m.candidate.Route(r.Name)
			return updated != nil && updated.SuspectWithoutSignals != r.SuspectWithoutSignals
		})
	m.unchanged = map[string]bool{}
	for _, rule := range m.candidate.Rules {
		m.unchanged[rule.Name] = (sameFallbacks || rule.Signals() == 0) &&
			slices.ContainsFunc(recorded.Rules, func(old *policy.Rule) bool {
				return reflect.DeepEqual(extractSelector(old), extractSelector(rule))
			})
		if !m.unchanged[rule.Name] && m.byDigest[rule.Name] == nil {
			unreplayable = append(unreplayable, rule.Name)
		}
	}
	return unreplayable
}

// extractSelector returns the part of r that a node evaluates before it proposes a request. It excludes tiers,
// which the state machine evaluates.
func extractSelector(r *policy.Rule) policy.Rule {
	part := policy.Rule{Limit: policy.Limit{Name: r.Name}, Match: r.Match, Except: r.Except, CountBy: r.CountBy}
	part.Match.Tiers, part.CountsFailedAuthentications = nil, r.CountsFailedAuthentications
	if hours := r.Match.TimeOfDay; hours != nil {
		part.Match.TimeOfDay = &policy.TimeOfDay{
			FromMinute: hours.FromMinute,
			ToMinute:   hours.ToMinute,
			Zone:       hours.Zone,
		}
	}
	return part
}

// matchRequest returns the matches of request against rules, which are the machine's active rules.
func (m *ruleMatcher) matchRequest(request *fsm.Request, calendarMs int64, rules []fsm.ActiveRule) fsm.RuleMatches {
	if len(rules) == 0 {
		return ""
	}
	clear(m.recorded)
	for name, key := range request.RuleMatches.All() {
		m.recorded[name] = key
	}
	attributes := &match.Request{
		Tenant:     digestToKey(&request.Tenant),
		Principal:  digestToKey(&request.Principal),
		APIKey:     digestToKey(&request.APIKey),
		Session:    digestToKey(&request.Session),
		Model:      request.Model,
		Routes:     []string{request.Route},
		CostUnits:  request.CostUnits,
		CalendarMs: calendarMs,
	}
	m.matched, _ = m.index.Match(m.matched[:0], attributes)
	m.buf = fsm.AppendRuleMatchesHeader(m.buf[:0], request.RuleMatches.Signals(), request.RuleMatches.IsDegraded())
	for i, rule := range rules {
		key, matches := m.recorded[rule.Name]
		hashedRule := m.byDigest[rule.Name]
		if isRestriction := i >= len(m.candidate.Rules); !isRestriction && !m.unchanged[rule.Name] {
			matches = slices.Contains(m.matched, hashedRule)
		}
		if !matches {
			continue
		}
		if hashedRule != nil {
			// Always derive the key from digests, so that it does not depend on the policy of the record.
			key = match.ComputeKey(hashedRule, attributes)
		}
		m.buf = fsm.AppendRuleMatch(m.buf, rule.Name, key)
	}
	return fsm.RuleMatches(m.buf)
}
