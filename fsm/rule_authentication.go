package fsm

// MatchesAuthenticationRule reports whether matches includes a rule that counts failed
// authentications. matches must have been derived from r.
func (r *RuleSet) MatchesAuthenticationRule(matches RuleMatches) bool {
	if !r.hasAuthenticationRules {
		return false
	}
	for name := range matches.All() {
		for i := range r.all {
			if r.all[i].CountsFailedAuthentications && r.all[i].Name == name {
				return true
			}
		}
	}
	return false
}

// applyAuthenticationRules evaluates the rules that count failed authentications, and reports
// whether one denies the request. If so, it has set the verdict in s.record.
//
// These rules run before every other check and also deny valid credentials, so that the response
// does not reveal whether a guessed credential was correct while a counter is exhausted. Only a
// failed authentication is charged, regardless of the request's final verdict.
func (s *State) applyAuthenticationRules(request *Request) (isDenied bool) {
	if !s.view.Rules.MatchesAuthenticationRule(request.RuleMatches) {
		return false
	}
	caller := request.callerIdentity()
	resolved := s.assignments.resolveLimits(&caller)
	s.charges, s.ruleCharges = s.charges[:0], s.ruleCharges[:0]
	s.collectRuleCharges(request, &caller, resolved.limits[0].label.Tier, true) // A cost of 1 always fits.
	binding := s.evaluateCharges().binding
	isDenied = binding != nil && !binding.verdict.Allowed
	isCharged := !isDenied && request.hasField(FieldFailedAuthentication) && s.allocateCounters(&caller, true) == ""

	decision := &s.record.Decision
	if isDenied {
		decision.markOriginal(&resolved.entitlementReceipt)
		decision.Verdict, decision.BaseRemainingMilli = binding.toVerdict(s.timestamp.ClusterMs), 0
	}
	decision.RuleOutcomes = s.finalizeRuleCharges()
	s.finalizeCharges(isCharged, false)
	return isDenied
}

// merge combines the outcomes of two disjoint subsets of one RuleMatches.
func (o RuleOutcomes) merge(other RuleOutcomes) RuleOutcomes {
	if o == "" {
		return other
	}
	merged := make([]byte, max(len(o), len(other)))
	for i := range merged {
		merged[i] = byte(max(o.At(i), other.At(i)))
	}
	return RuleOutcomes(merged)
}
