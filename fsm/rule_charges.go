package fsm

import (
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// ruleCharge links one matched rule to its elements of State.charges.
type ruleCharge struct {
	// matchIndex is an index into the request's RuleMatches. counterIndex is the index of the rule's
	// counter in State.charges; if hasHold, the hold is at counterIndex+1.
	matchIndex, counterIndex int
	key                      table.Key
	hasHold                  bool
	// These are set during evaluation.
	usesOverflow, beginsHold, isUncounted bool
}

// collectRuleCharges appends to s.charges the matched rules that count failed authentications if
// forAuthentication is true, and all other matched rules otherwise. If the cost exceeds the
// capacity of a rule, it returns that rule's limit.
func (s *State) collectRuleCharges(
	request *Request,
	caller *callerIdentity,
	tier string,
	forAuthentication bool,
) *compiledLimit {
	index, lastPosition := -1, -1
	for name, key := range request.RuleMatches.All() {
		index++
		// Matches are in rule order, so requiring an increasing position prevents charging a rule twice.
		rule := s.rules.find(name)
		if rule == nil || rule.position <= lastPosition || rule.countsFailedAuthentications != forAuthentication {
			continue
		}
		lastPosition = rule.position
		limits := s.rules.selectLimits(rule, tier)
		if len(limits) == 0 {
			continue
		}
		s.ruleCharges = append(s.ruleCharges, ruleCharge{
			matchIndex: index, counterIndex: len(s.charges), key: table.Key(key), hasHold: len(limits) > 1,
		})
		for _, limit := range limits {
			if !s.addCharge(request, caller, limit, limit.deriveKey((*table.Key)(&key))) {
				return limit
			}
		}
		if s.buckets.overflowPool.rows > 0 {
			s.redirectToOverflow(&s.ruleCharges[len(s.ruleCharges)-1], caller)
		}
	}
	return nil
}

// evaluateHold reports whether the hold at holdIndex denies the request. The hold and the counter
// before it must have been evaluated. An exhausted counter starts a hold, unless the cost exceeds
// the counter's capacity. An active hold denies without being charged, so further requests do not
// extend it.
func (s *State) evaluateHold(holdIndex int) bool {
	hold, counter := &s.charges[holdIndex], &s.charges[holdIndex-1]
	if hold.verdict.Allowed && !counter.verdict.Allowed && counter.fitsCapacity() {
		hold.verdict = bucket.Verdict{RetryAfterMs: hold.limit.Refill.PeriodMs}
		for i := range s.ruleCharges {
			s.ruleCharges[i].beginsHold = s.ruleCharges[i].beginsHold || s.ruleCharges[i].counterIndex == holdIndex-1
		}
	}
	hold.verdict.RemainingMilli = 0
	return !hold.verdict.Allowed
}

// capRetryAtExpiry caps the retry delay at the restriction's remaining lifetime. A cost that
// exceeds the restriction's capacity must wait for that entire time.
func (c *pendingCharge) capRetryAtExpiry(nowMs int64) {
	remainingMs := c.limit.expiresAtMs - nowMs
	if c.fitsCapacity() {
		c.verdict.RetryAfterMs = min(c.verdict.RetryAfterMs, remainingMs)
		return
	}
	state := c.bucket.state
	state.Advance(&c.bucket.definition.limit, nowMs)
	c.verdict = bucket.Verdict{
		RemainingMilli: state.RemainingMilli(&c.bucket.definition.limit),
		RetryAfterMs:   remainingMs,
	}
}

// finalizeRuleCharges stores the holds that begin with this request, cancels the charges that
// finalizeCharges must not commit, and returns the outcome of each rule.
func (s *State) finalizeRuleCharges() RuleOutcomes {
	outcomes := make([]byte, 0, 32)
	for _, rule := range s.ruleCharges {
		counter, outcome := &s.charges[rule.counterIndex], RulePassed
		switch {
		case rule.isUncounted:
			outcome = RuleUncounted
			counter.cancel()
		case !counter.verdict.Allowed && counter.limit.Observe:
			outcome = RuleWouldDeny
		case !counter.verdict.Allowed, rule.hasHold && !s.charges[rule.counterIndex+1].verdict.Allowed:
			outcome = RuleDenied
		}
		if rule.beginsHold {
			s.storeBucket(&s.charges[rule.counterIndex+1].bucket)
		}
		if rule.hasHold {
			s.charges[rule.counterIndex+1].cancel()
		}
		outcomes = append(append(outcomes, make([]byte, rule.matchIndex-len(outcomes))...), byte(outcome))
	}
	return RuleOutcomes(outcomes)
}

// cancel prevents finalizeCharges from storing the charge's bucket.
func (c *pendingCharge) cancel() { c.verdict.Allowed, c.bucket.isStored = false, false }

// RuleOutcomes returns the outcome of each matched rule. It is empty unless the status is Passed or
// Denied.
func (r *Result) RuleOutcomes() RuleOutcomes {
	if r.Status != Passed && r.Status != Denied {
		return ""
	}
	return RuleOutcomes(r.payload)
}
