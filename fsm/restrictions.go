package fsm

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

// MetricFields maps each metric index of a feedback.Report to its field tag.
var MetricFields = [len(feedback.MetricNames)]FieldTag{FieldLatency, FieldErrorRate, FieldQueueDepth}

func newNameFields(name string) Fields { return Fields("").With(FieldName, name) }

// RuleChange is the argument of AddRestriction, RenewRestriction, LiftRestriction and
// ReportBackend.
type RuleChange struct {
	// Name is the name of the restriction or, for ReportBackend, of the backend.
	Name       string
	Text       string
	DurationMs int64
	// MayReplace allows AddRestriction to modify or shorten an existing restriction, or to extend one
	// that another token added.
	MayReplace bool
	Report     feedback.Report
}

func (s *State) applyRuleChange(change *Change, record *Record) error {
	if s.view.Policy == nil {
		return errors.New("rules require a policy; apply a policy first")
	}
	if maxDurationMs := s.view.Policy.MaxRestrictionMs; change.Rule.DurationMs > maxDurationMs {
		return fmt.Errorf("restriction duration %d ms exceeds restrictions.max_duration (%d s)",
			change.Rule.DurationMs, maxDurationMs/1000)
	}
	states := slices.Clone(s.rules.states)
	index := slices.IndexFunc(states, func(r ruleState) bool { return r.Name == change.Rule.Name })
	switch {
	case change.Kind == ReportBackend:
		return s.reportBackend(&change.Rule, states, record)
	case change.Kind == AddRestriction:
		return s.addRestriction(change, states, index, record)
	case index < 0:
		return fmt.Errorf("no restriction named %q is active; it may have expired", change.Rule.Name)
	case !states[index].isRestriction():
		return fmt.Errorf("%q is a policy rule, not a restriction; apply a new policy to change it", change.Rule.Name)
	case change.Kind == LiftRestriction:
		s.setRecordFields(record, newNameFields(change.Rule.Name))
		record.Change.Text, states = change.Rule.Name, slices.Delete(states, index, index+1)
	default:
		states[index].ExpiresAtMs = s.timestamp.ClusterMs + max(1, change.Rule.DurationMs)
		record.Change.Text = states[index].formatHeadline()
		s.setRecordFields(record, newNameFields(change.Rule.Name).WithInt(FieldExpiresAtMs, states[index].ExpiresAtMs))
	}
	s.emitRecord(record)
	s.publishRules(change.Kind == RenewRestriction, states)
	return nil
}

// formatHeadline returns the first line of a restriction's change record. Receipts hash it, so it
// must not change.
func (r *ruleState) formatHeadline() string { return fmt.Sprintf("%s until %d", r.Name, r.ExpiresAtMs) }

func (s *State) addRestriction(change *Change, states []ruleState, index int, record *Record) error {
	rule, err := policy.ParseRule([]byte(change.Rule.Text))
	if err != nil {
		return err
	}
	if err := s.view.CheckLevel(rule.MinLevel, rule.MinLevelFeature); err != nil {
		return err
	}
	if err := s.view.Policy.CheckRestriction(rule); err != nil {
		return err
	}
	if err := rule.BindZones(change.Fields.ZoneTables()); err != nil {
		return err
	}
	nowMs := s.timestamp.ClusterMs
	added := ruleState{
		ActiveRule: ActiveRule{
			Rule:        rule,
			Text:        change.Rule.Text,
			Token:       change.Token,
			ExpiresAtMs: nowMs + max(1, change.Rule.DurationMs),
		},
		changedAtMs: nowMs,
	}
	unchanged := index >= 0 && reflect.DeepEqual(rule, states[index].Rule)
	if unchanged {
		added.Rule = states[index].Rule // Reusing the pointer avoids rebuilding the match index.
	}
	switch {
	case rule.Name != change.Rule.Name:
		return fmt.Errorf("restriction name %q does not match the rule name %q", change.Rule.Name, rule.Name)
	case index < 0 && len(states)-len(s.view.Policy.Rules) >= policy.MaxRestrictions:
		return fmt.Errorf("restriction limit reached (maximum %d); lift a restriction first", policy.MaxRestrictions)
	case index < 0:
		states = append(states, added)
	case !change.Rule.MayReplace && !added.isExtensionOf(&states[index]):
		return fmt.Errorf("restriction %q is already active; only an admin token can modify it, shorten it, "+
			"or extend one that another token added", rule.Name)
	default:
		added.changedAtMs = states[index].changedAtMs
		states[index] = added
	}
	record.Change.Text = added.formatHeadline() + "\n" + added.Text
	fields := newNameFields(rule.Name).With(FieldRule, added.Text).WithInt(FieldExpiresAtMs, added.ExpiresAtMs)
	s.setRecordFields(record, fields)
	record.Change.Fields = record.Change.Fields.WithZoneTables(rule.ZoneTables)
	s.emitRecord(record)
	s.publishRules(unchanged, states)
	return nil
}

// isExtensionOf reports whether r is the same restriction as previous, from the same token, and expires
// no earlier.
func (r *ruleState) isExtensionOf(previous *ruleState) bool {
	return r.Token == previous.Token && r.Summary() == previous.Summary() && r.ExpiresAtMs >= previous.ExpiresAtMs
}

func (s *State) reportBackend(change *RuleChange, states []ruleState, record *Record) error {
	var shares strings.Builder
	isShareChanged := false
	for i := range states {
		if state := &states[i]; state.Backend == change.Name && change.Name != "" {
			state.control = state.Feedback.Step(state.control, change.Report, s.timestamp.ClusterMs)
			isShareChanged = isShareChanged || state.Feedback.Share(state.control) != state.Share
			fmt.Fprintf(&shares, "\n%s share=%s", state.Name, formatMillionths(state.Feedback.Share(state.control)))
		}
	}
	if shares.Len() == 0 {
		return fmt.Errorf("no policy rule has feedback from a backend named %q", change.Name)
	}
	record.Change.Text = change.Name
	fields := newNameFields(change.Name)
	for i, value := range change.Report {
		if value != feedback.MetricAbsent {
			record.Change.Text += " " + feedback.MetricNames[i] + "=" + formatMillionths(value)
			fields = fields.WithInt(MetricFields[i], value)
		}
	}
	s.setRecordFields(record, fields)
	record.Change.Text += shares.String()
	s.emitRecord(record)
	if isShareChanged {
		s.publishRules(true, states)
	} else {
		s.rules.states = states
	}
	return nil
}

func formatMillionths(millionths int64) string {
	text := fmt.Sprintf("%d.%06d", millionths/feedback.FullShare, millionths%feedback.FullShare)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

// endRestrictions emits an EndRestriction record for each restriction that shouldEnd selects, and
// returns all other rules.
func (s *State) endRestrictions(shouldEnd func(*ruleState) bool) (retained []ruleState) {
	for _, state := range s.rules.states {
		if state.isRestriction() && shouldEnd(&state) {
			record := &Record{Change: &ChangeRecord{Kind: EndRestriction, Text: state.Name}}
			s.setRecordFields(record, newNameFields(state.Name))
			s.emitRecord(record)
		} else {
			retained = append(retained, state)
		}
	}
	return retained
}

func (s *State) expireRestrictions() {
	if nowMs := s.timestamp.ClusterMs; len(s.rules.states) > 0 && nowMs >= s.rules.nextExpiryMs {
		s.publishRules(false, s.endRestrictions(func(r *ruleState) bool { return nowMs >= r.ExpiresAtMs }))
	}
}

// buildRuleStates returns the rules of the policy next, followed by the active restrictions. A rule
// inherits the feedback state of the previous rule with the same name. A restriction whose name
// next uses is ended, so a restriction never blocks a policy change.
func (s *State) buildRuleStates(next *policy.Policy) (states []ruleState) {
	for _, rule := range next.Rules {
		state := ruleState{ActiveRule: ActiveRule{Rule: rule}, changedAtMs: s.timestamp.ClusterMs}
		if previous := s.rules.byName[rule.Name]; previous != nil {
			if state.changedAtMs = s.rules.states[previous.position].changedAtMs; rule.Backend != "" {
				state.control = s.rules.states[previous.position].control
			}
		}
		states = append(states, state)
	}
	retained := s.endRestrictions(func(state *ruleState) bool { return next.HasLimitOrRule(state.Name) })
	return append(states, slices.DeleteFunc(retained, func(state ruleState) bool { return !state.isRestriction() })...)
}

func (c *RuleChange) appendTo(buf []byte) []byte {
	buf = binenc.AppendBool(binenc.AppendBytes(binenc.AppendBytes(buf, c.Name), c.Text), c.MayReplace)
	return appendInts(binenc.AppendInt(buf, c.DurationMs), c.Report[:]...)
}

func readRuleChange(r *binenc.Reader) RuleChange {
	c := RuleChange{Name: r.Text(), Text: r.Text(), MayReplace: r.Bool(), DurationMs: r.Int()}
	for i := range c.Report {
		c.Report[i] = r.IntInRange(feedback.MetricAbsent, feedback.MaxMetric)
	}
	return c
}
