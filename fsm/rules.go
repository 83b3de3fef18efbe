package fsm

import (
	"math"
	"slices"
	"sync"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

// ActiveRule is a policy rule or a restriction that is currently in effect.
type ActiveRule struct {
	*policy.Rule
	// Share is the fraction of the rule's refill rate that backend feedback currently allows, in
	// millionths.
	Share int64
	// Text, Token and ExpiresAtMs are set only for a restriction. ExpiresAtMs is in cluster time.
	Text, Token string
	ExpiresAtMs int64
}

func (r *ActiveRule) isRestriction() bool { return r.ExpiresAtMs != 0 }

// RuleSet is an immutable list of the active rules: the policy's rules, followed by the
// restrictions.
type RuleSet struct {
	all   []ActiveRule
	index func() *match.Index
	// hasAuthenticationRules is set if any rule counts failed authentications.
	hasAuthenticationRules bool
}

// All returns the rules. The caller must not modify them.
func (r *RuleSet) All() []ActiveRule { return r.all }

// Index returns the match index. It is built lazily by the first call, outside the apply loop. The
// set must contain at least one rule.
func (r *RuleSet) Index() *match.Index { return r.index() }

// ruleState is the persisted state of a rule.
type ruleState struct {
	ActiveRule
	control feedback.State
	// changedAtMs is the cluster time at which the rule's limit last changed.
	changedAtMs int64
}

// ruleTable holds the active rules, indexed for decisions.
type ruleTable struct {
	// states is replaced rather than modified, because a snapshot may be reading it.
	states       []ruleState
	byName       map[string]*compiledRule
	nextExpiryMs int64
	// last caches the most recent result of find; consecutive requests usually match the same rule.
	last *compiledRule
}

// compiledRule holds the limits of a rule: its counter and, if its action is block, its hold.
type compiledRule struct {
	position                    int
	countsFailedAuthentications bool
	limits                      []*compiledLimit
	// byTier caches the limits labelled for each tier. They are empty for a tier that the rule does not
	// match.
	byTier []tierLimits
}

type tierLimits struct {
	tier   string
	limits []*compiledLimit
}

// installRules replaces the active rules with states, and returns the RuleSet for the next View.
func (s *State) installRules(states []ruleState) (set RuleSet) {
	previousTable := s.rules
	s.rules = ruleTable{
		states:       states,
		byName:       make(map[string]*compiledRule, len(states)),
		nextExpiryMs: math.MaxInt64,
	}
	matchable, sameRules := make([]*policy.Rule, len(states)), len(states) == len(previousTable.states)
	for i := range states {
		state := &states[i]
		state.Share = state.Feedback.Share(state.control)
		compiled := &compiledRule{position: i, limits: s.compileRule(state)}
		compiled.countsFailedAuthentications = state.CountsFailedAuthentications
		if previous := previousTable.byName[state.Name]; previous != nil &&
			!slices.EqualFunc(previous.limits, compiled.limits, hasSameDefinition) {
			state.changedAtMs = s.timestamp.ClusterMs
		}
		if state.isRestriction() {
			s.rules.nextExpiryMs = min(s.rules.nextExpiryMs, state.ExpiresAtMs)
		}
		s.rules.byName[state.Name], matchable[i], set.all = compiled, state.Rule, append(set.all, state.ActiveRule)
		set.hasAuthenticationRules = set.hasAuthenticationRules || state.CountsFailedAuthentications
		sameRules = sameRules && previousTable.states[i].Rule == state.Rule
	}
	if set.index = s.view.Rules.index; !sameRules {
		set.index = sync.OnceValue(func() *match.Index { return match.NewIndex(matchable) })
	}
	return set
}

func hasSameDefinition(a, b *compiledLimit) bool { return a.definition.id == b.definition.id }

// publishRules installs states and publishes a View. isMatchingUnchanged means that RuleMatches
// derived from earlier Views remain valid.
func (s *State) publishRules(isMatchingUnchanged bool, states []ruleState) {
	set := s.installRules(states)
	s.publishView(isMatchingUnchanged, func(v *View) { v.Rules = set })
}

// compileRule returns the rule's counter and, for a blocking rule, its hold. A hold is implemented
// as a token bucket with a capacity of one request that refills in HoldMs: it is active while that
// bucket is empty.
func (s *State) compileRule(r *ruleState) []*compiledLimit {
	compiled := *s.assignments.currentPolicy()
	compiled.calendar = s.calendar
	limit := r.Limit
	limit.Limit = r.ScaleLimit(r.Share)
	counter := compiled.compileLimit("", &limit)
	counter.nameDigest, counter.expiresAtMs = ComputeDigest("rule\x00"+r.Name), r.ExpiresAtMs
	if r.Action != policy.Block {
		return []*compiledLimit{counter}
	}
	hold := compiled.compileLimit("", &policy.Limit{
		Name: r.Name, Counts: policy.CountsRequests, Per: policy.PerHold,
		Limit: bucket.Limit{CapacityUnits: 1, Refill: bucket.Rate{Units: 1, PeriodMs: r.HoldMs}},
	})
	hold.nameDigest, hold.label, hold.expiresAtMs = ComputeDigest("hold\x00"+r.Name), counter.label, r.ExpiresAtMs
	return []*compiledLimit{counter, hold}
}

func (r *ruleTable) find(name string) *compiledRule {
	if r.last == nil || r.last.limits[0].Name != name {
		r.last = r.byName[name]
	}
	return r.last
}

func (r *ruleTable) selectLimits(rule *compiledRule, tier string) []*compiledLimit {
	for i := range rule.byTier {
		if rule.byTier[i].tier == tier {
			return rule.byTier[i].limits
		}
	}
	var limits []*compiledLimit
	if tiers := r.states[rule.position].Match.Tiers; tiers == nil || slices.Contains(tiers, tier) {
		label := *rule.limits[0].label
		label.Tier = tier
		for _, limit := range rule.limits {
			forTier := *limit
			forTier.label = &label
			limits = append(limits, &forTier)
		}
	}
	rule.byTier = append(rule.byTier, tierLimits{tier, limits})
	return limits
}

// updateDefinition converts a rule's bucket to the rule's current limit, effective at the time that
// limit changed. The bucket of a removed rule keeps its definition and continues to drain.
func (r *ruleTable) updateDefinition(loaded *loadedBucket) {
	if rule := r.find(loaded.definition.name); rule != nil {
		for _, limit := range rule.limits {
			if limit.Per == loaded.definition.per {
				loaded.changeDefinition(limit.definition, r.states[rule.position].changedAtMs)
			}
		}
	}
}

// listCounters returns the counter of every rule.
func (r *ruleTable) listCounters() (limits []*compiledLimit) {
	for i := range r.states {
		limits = append(limits, r.byName[r.states[i].Name].limits[0])
	}
	return limits
}
