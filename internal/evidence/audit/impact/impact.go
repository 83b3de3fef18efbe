package impact

import (
	"errors"
	"maps"
	"slices"

	"github.com/quorumgate/quorumgate/fsm"
)

// maxEntries limits the sum of the rows and distinct principals in a report.
const maxEntries = 5_000_000

// Period contains the counts for the requests that were decided in one time interval while rules were active.
type Period struct {
	// StartMs is a calendar time.
	StartMs  int64  `json:"start_ms"`
	Requests uint64 `json:"requests"`
	// WithoutSignals counts the requests with no usable signal. Degraded counts those that were missing a
	// signal that a rule needs.
	WithoutSignals      uint64  `json:"without_signals"`
	WithoutSignalsShare float64 `json:"without_signals_share"`
	Degraded            uint64  `json:"degraded"`
	// Rules maps the name of each rule that matched a request to its counts.
	Rules map[string]*Rule `json:"rules"`
}

// Rule contains the counts of one rule in one period.
type Rule struct {
	Matched   uint64 `json:"matched"`
	Denied    uint64 `json:"denied"`
	WouldDeny uint64 `json:"would_deny"`
	// Uncounted is the number of requests that an observe-mode rule could not count, because its key table was
	// full.
	Uncounted uint64 `json:"uncounted"`
	// Degraded is the number of matched requests that were missing a signal.
	Degraded uint64 `json:"degraded"`
	// AffectedByTier counts the distinct principals that were, or would have been, denied. A tenant's
	// anonymous callers count as one principal.
	AffectedByTier map[string]uint64 `json:"affected_by_tier"`
}

// Aggregator accumulates records into periods.
type Aggregator struct {
	periodMs int64
	periods  map[int64]*Period
	affected map[affectedCaller]struct{}
	rowCount int
}

type affectedCaller struct {
	rule  *Rule
	tier  string
	scope fsm.Digest
}

// NewAggregator returns an Aggregator whose periods start at multiples of periodMs.
func NewAggregator(periodMs int64) *Aggregator {
	return &Aggregator{periodMs: periodMs, periods: map[int64]*Period{}, affected: map[affectedCaller]struct{}{}}
}

// Add counts record if it is the first decision of a request and rules were active.
func (a *Aggregator) Add(record *fsm.Record) error {
	decision, ruleMatches := &record.Decision, record.Decision.Request.RuleMatches
	if record.Change != nil || decision.Replayed || ruleMatches == "" {
		return nil
	}
	if a.rowCount+len(a.affected) > maxEntries {
		return errors.New(
			"the report exceeds 5,000,000 rows and principals; use a shorter time range or longer periods",
		)
	}
	startMs := record.CalendarMs - record.CalendarMs%a.periodMs
	period := a.periods[startMs]
	if period == nil {
		period = &Period{StartMs: startMs, Rules: map[string]*Rule{}}
		a.periods[startMs], a.rowCount = period, a.rowCount+1
	}
	period.Requests++
	period.WithoutSignals += boolToCount(ruleMatches.Signals() == 0)
	period.WithoutSignalsShare = float64(period.WithoutSignals) / float64(period.Requests)
	period.Degraded += boolToCount(ruleMatches.IsDegraded())
	for name, outcome := range decision.RuleOutcomes.ByRule(ruleMatches) {
		if period.Rules[name] == nil {
			period.Rules[name], a.rowCount = &Rule{AffectedByTier: map[string]uint64{}}, a.rowCount+1
		}
		a.countMatch(period.Rules[name], outcome, decision)
	}
	return nil
}

func (a *Aggregator) countMatch(rule *Rule, outcome fsm.RuleOutcome, decision *fsm.Decision) {
	rule.Matched++
	rule.Denied += boolToCount(outcome == fsm.RuleDenied)
	rule.WouldDeny += boolToCount(outcome == fsm.RuleWouldDeny)
	rule.Uncounted += boolToCount(outcome == fsm.RuleUncounted)
	rule.Degraded += boolToCount(decision.Request.RuleMatches.IsDegraded())
	if outcome != fsm.RuleDenied && outcome != fsm.RuleWouldDeny {
		return
	}
	caller := affectedCaller{rule, decision.Verdict.Label.Tier, decision.Request.Scope}
	if _, seen := a.affected[caller]; !seen {
		a.affected[caller] = struct{}{}
		rule.AffectedByTier[caller.tier]++
	}
}

func boolToCount(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// Periods returns the periods that had requests, in chronological order.
func (a *Aggregator) Periods() (periods []*Period) {
	for _, startMs := range slices.Sorted(maps.Keys(a.periods)) {
		periods = append(periods, a.periods[startMs])
	}
	return periods
}
