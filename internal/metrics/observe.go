package metrics

import (
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

// maxBufferedKeys is how many distinct labels or rules of one call are summed locally before a flush.
const maxBufferedKeys = 8

// verdictCounts sums the verdicts of one call that share a label.
type verdictCounts struct {
	label          *fsm.Label
	passed, denied uint64
}

// callCounts sums one call, so that each shared counter is updated once.
type callCounts struct {
	byLabel                           [maxBufferedKeys]verdictCounts
	labelCount                        int
	passed, denied, errored, replayed uint64
}

// ruleCounts sums one call's matches of one rule, by outcome from fsm.RulePassed on.
type ruleCounts struct {
	name      string
	byOutcome [fsm.RuleUncounted - fsm.RulePassed + 1]uint64
}

// ObserveDecisions counts the outcomes of one call, for admission.Options.ObserveDecisions.
func (m *Metrics) ObserveDecisions(decisions []admission.Decision, duration time.Duration) {
	var call callCounts
	var hasRuleMatches bool
	for i := 0; i < len(decisions); i++ {
		if result := decisions[i].Result; result != nil {
			call.addVerdict(result, &m.policyCounters)
			hasRuleMatches = hasRuleMatches || decisions[i].HasRuleMatches()
			continue
		}
		// During an outage or overload, many consecutive decisions share one error.
		err, firstIndex := decisions[i].Err, i
		for i+1 < len(decisions) && decisions[i+1].Result == nil && decisions[i+1].Err == err {
			i++
		}
		call.errored += m.totals.countUndecided(err, uint64(i-firstIndex+1))
	}
	call.flushLabels(&m.policyCounters)
	m.totals.countCall(&call, duration)
	if hasRuleMatches {
		m.countRuleMatches(decisions)
	}
	if call.denied > 0 {
		m.deniedCallers.sampleDenials(decisions, call.denied)
	}
}

func (c *callCounts) addVerdict(result *fsm.Result, counters *policyCounters) {
	// Results share their labels, so the pointers are compared.
	index := 0
	for index < c.labelCount && c.byLabel[index].label != result.Label {
		index++
	}
	if index == maxBufferedKeys {
		c.flushLabels(counters)
		index = 0
	}
	if index == c.labelCount {
		c.byLabel[index], c.labelCount = verdictCounts{label: result.Label}, index+1
	}
	if result.Allowed {
		c.byLabel[index].passed++
	} else {
		c.byLabel[index].denied++
	}
	if result.Replayed {
		c.replayed++
	}
}

func (c *callCounts) flushLabels(counters *policyCounters) {
	for _, counts := range c.byLabel[:c.labelCount] {
		counters.countVerdicts(counts.label, counts.passed, counts.denied)
		c.passed, c.denied = c.passed+counts.passed, c.denied+counts.denied
	}
	c.labelCount = 0
}

func (m *Metrics) countRuleMatches(decisions []admission.Decision) {
	var byRule [maxBufferedKeys]ruleCounts
	var ruleCount int
	flushRules := func() {
		for _, counts := range byRule[:ruleCount] {
			m.policyCounters.ruleMatches.addCounts(seriesKey{counts.name}, counts.byOutcome[:]...)
		}
		ruleCount = 0
	}
	var degradedCount uint64
	for i := range decisions {
		if decisions[i].IsDegraded() {
			degradedCount++
		}
		for name, outcome := range decisions[i].RuleOutcomes() {
			index := 0
			for index < ruleCount && byRule[index].name != name {
				index++
			}
			if index == maxBufferedKeys {
				flushRules()
				index = 0
			}
			if index == ruleCount {
				byRule[index], ruleCount = ruleCounts{name: name}, index+1
			}
			byRule[index].byOutcome[outcome-fsm.RulePassed]++
		}
	}
	flushRules()
	addIfNonzero(&m.totals.degraded, degradedCount)
}
