package tuning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Simulator replays recorded requests under a candidate policy.
type Simulator struct {
	period           Period
	candidate        *policy.Policy
	recorded         recordedPolicy
	policiesCompared bool
	machine          *machine
	entitlements     entitlementTracker
	matcher          *ruleMatcher
	repricer         repricer

	isStarted bool
	report    Simulation
	callers   map[fsm.Digest]*Caller
	// unsettledCount counts the reservations that only the new policy grants.
	unsettledCount uint64
}

// NewSimulator returns a simulator for the policy text. Records before period are replayed to establish the
// balances, but are not counted.
func NewSimulator(text []byte, period Period) (*Simulator, error) {
	m, err := newMachine(text)
	if err != nil {
		return nil, err
	}
	candidate := m.View().Policy.Policy
	return &Simulator{
		period:    period,
		candidate: candidate,
		machine:   m,
		matcher:   newRuleMatcher(candidate),
		callers:   map[fsm.Digest]*Caller{},
		entitlements: entitlementTracker{
			machine:      m,
			entitlements: map[fsm.Digest]entitlement{},
			staged:       map[fsm.Digest]string{},
		},
		repricer: repricer{repricedCounts: map[string]uint64{}, unchangedCounts: map[string]uint64{}},
		report: Simulation{
			DeniedBy:    map[string]uint64{},
			WouldDeny:   map[string]uint64{},
			NotReplayed: map[string]string{},
		},
	}, nil
}

// AddRecord replays the next ledger record. isPolicyCopy is true for a copy of a policy that precedes the
// exported range.
func (s *Simulator) AddRecord(r *fsm.Record, isPolicyCopy bool) error {
	if s.period.endsBefore(r) && !isPolicyCopy {
		return nil
	}
	changed, err := s.recorded.applyRecord(r)
	s.policiesCompared = s.policiesCompared && !changed
	if err != nil || isPolicyCopy {
		return err
	}
	if !s.isStarted && r.Number > 0 {
		s.report.StartsFullAtMs = max(1, r.CalendarMs)
	}
	s.isStarted = true
	s.machine.advanceClock(r)
	switch decision := &r.Decision; {
	case r.Change != nil:
		s.entitlements.applyChange(r)
		s.replayRuleChange(r)
	case decision.Replayed:
	case decision.Request.Kind == fsm.Settle:
		// This has no effect if the candidate policy denied the reservation.
		s.machine.applyRequest(&decision.Request)
	case decision.Request.CostUnits == 0:
		// A rule on failed authentications denied a request that no limit would have been charged for.
	default:
		return s.replayDecision(r)
	}
	return nil
}

func (s *Simulator) replayRuleChange(r *fsm.Record) {
	c := recoverRuleChange(r)
	if c == nil {
		return
	}
	switch result := s.machine.applyChange(c); {
	case c.Kind == fsm.AddRestriction && result.Status != fsm.Done:
		s.reportNotReplayed(c.Rule.Name, "the new policy would reject this restriction: "+result.Reason)
	case c.Kind == fsm.ReportBackend && result.Status == fsm.Done:
		s.report.Notes.Add(
			"The recorded reports of backend %q are reused, although other verdicts would have changed its load.",
			c.Rule.Name,
		)
	}
}

func (s *Simulator) replayDecision(r *fsm.Record) error {
	if err := s.recorded.checkVersion(r); err != nil {
		return err
	}
	if !s.policiesCompared {
		s.comparePolicies()
	}
	decision, rules := &r.Decision, s.machine.View().Rules.All()
	s.entitlements.inferFromDecision(decision)
	request := decision.Request
	s.repricer.repriceRequest(&request)
	request.RuleMatches = s.matcher.matchRequest(&request, r.CalendarMs, rules)
	result := s.machine.applyRequest(&request)
	if result.Status == fsm.Malformed {
		return fmt.Errorf("record %d is not a request that the state machine can read", r.Number)
	}
	if result.Status == fsm.Passed && !decision.Verdict.Allowed && request.Kind == fsm.Reserve {
		s.unsettledCount++
	}
	if s.period.contains(r) {
		s.reportMissingDefinitions(decision, rules)
		s.countResult(r, result)
	}
	return nil
}

// comparePolicies compares the recorded policy with the candidate. It runs at a policy's first decision, so
// that a policy without decisions adds no notes.
func (s *Simulator) comparePolicies() {
	s.policiesCompared = true
	s.repricer.setRecordedPolicy(s.recorded.Policy, s.candidate)
	for _, rule := range s.candidate.Rules {
		if rule.CountsFailedAuthentications {
			s.reportNotReplayed(rule.Name, "it counts failed authentications, which are not recorded")
		}
	}
	for _, name := range s.matcher.setRecordedPolicy(s.recorded.Policy) {
		s.reportNotReplayed(name, fmt.Sprintf("it needs signals or attributes, which are not recorded, "+
			"and version %d had no rule with the same name and selector", s.recorded.Version))
	}
	for _, backend := range listBackends(s.candidate) {
		if !slices.Contains(listBackends(s.recorded.Policy), backend) {
			s.report.Notes.Add(
				"Version %d accepted no reports from backend %q, so its feedback has no effect in that time.",
				s.recorded.Version, backend,
			)
		}
	}
	if paths := listUnsimulatedChanges(s.recorded.Policy, s.candidate); len(paths) > 0 {
		s.report.Notes.Add(
			"Requests keep their recorded route and identity, so these changes are not simulated: %.400s.",
			strings.Join(paths, ", "),
		)
	}
}

func listBackends(p *policy.Policy) (names []string) {
	for _, rule := range p.Rules {
		if rule.Backend != "" {
			names = append(names, rule.Backend)
		}
	}
	return names
}

func (s *Simulator) reportMissingDefinitions(decision *fsm.Decision, rules []fsm.ActiveRule) {
	tier := decision.Verdict.Label.Tier
	if !decision.Entitlement.IsZero() &&
		!slices.ContainsFunc(s.candidate.Tiers, func(t policy.Tier) bool { return t.Name == tier }) {
		s.report.Notes.Add(
			"The new policy has no tier %q. Its callers are simulated on %q, "+
				"and the cluster rejects the policy while any caller is entitled to it.",
			tier,
			s.candidate.Tiers[0].Name,
		)
	}
	for name := range decision.Request.RuleMatches.All() {
		if !slices.ContainsFunc(rules, func(r fsm.ActiveRule) bool { return r.Name == name }) &&
			!s.recorded.HasLimitOrRule(name) {
			s.reportNotReplayed(name, "this restriction was added before the evidence that was read")
		}
	}
}

func (s *Simulator) reportNotReplayed(rule, reason string) {
	if unreplayable := s.report.NotReplayed; unreplayable[rule] == "" &&
		len(unreplayable) < policy.MaxRules+policy.MaxRestrictions {
		unreplayable[rule] = reason
	}
}
