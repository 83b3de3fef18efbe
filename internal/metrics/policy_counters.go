package metrics

import (
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

// policyCounters holds the counters whose label values are names from the policy or a restriction.
type policyCounters struct{ verdicts, wouldDeny, ruleMatches, tokenRejections *boundedCounterVec }

func newPolicyCounters() policyCounters {
	return policyCounters{
		verdicts: newBoundedCounterVec("verdicts_total",
			"Verdicts by tier and by the limit or rule that denied or, for a PASS, had the lowest balance.",
			[]string{outcomePass, outcomeFail}, "tier", "limit"),
		wouldDeny: newBoundedCounterVec("would_deny_total",
			"Requests that an observing limit or rule would have denied.", nil, "tier", "limit"),
		ruleMatches: newBoundedCounterVec("rule_matches_total",
			"Requests that matched a rule, by the rule's outcome.", fsm.RuleOutcomeNames[fsm.RulePassed:], "rule"),
		tokenRejections: newBoundedCounterVec("token_rejections_total",
			"End clients' tokens that failed verification.", nil, "provider", "reason"),
	}
}

func (c *policyCounters) countVerdicts(label *fsm.Label, passedCount, deniedCount uint64) {
	c.verdicts.addCounts(seriesKey{label.Tier, label.Limit}, passedCount, deniedCount)
	if label.WouldDeny == "" {
		return
	}
	for limitName := range strings.SplitSeq(label.WouldDeny, ",") {
		c.wouldDeny.addCounts(seriesKey{label.Tier, limitName}, passedCount+deniedCount)
	}
}

// syncWithView creates the series of each tier with its own limits, and expires those of removed
// names. Other pairs of tier and limit stay active, since a tenant's limits come from the tenant's tier.
func (c *policyCounters) syncWithView(now time.Time, view *fsm.View) {
	if view.Policy == nil {
		return
	}
	tierNames, limitNames := map[string]bool{}, map[string]bool{}
	var enforcedKeys, observedKeys, ruleKeys []seriesKey
	for _, tier := range view.Policy.Tiers {
		tierNames[tier.Name] = true
		for _, limit := range tier.Limits {
			if key := (seriesKey{tier.Name, limit.Name}); limit.Observe {
				observedKeys = append(observedKeys, key)
			} else {
				enforcedKeys = append(enforcedKeys, key)
			}
		}
	}
	for limit := range view.Policy.Limits() {
		limitNames[limit.Name] = true
	}
	for _, rule := range view.Rules.All() {
		limitNames[rule.Name], ruleKeys = true, append(ruleKeys, seriesKey{rule.Name})
	}
	c.ruleMatches.syncSeries(now, func(key seriesKey) bool { return limitNames[key[0]] }, ruleKeys)
	isActive := func(key seriesKey) bool { return tierNames[key[0]] && limitNames[key[1]] }
	c.verdicts.syncSeries(now, isActive, enforcedKeys)
	c.wouldDeny.syncSeries(now, isActive, observedKeys)
}
