package fsm

import "math"

// applyRequest executes the request in s.record.
func (s *State) applyRequest() Result {
	request := &s.record.Decision.Request
	s.record.Decision.RuleOutcomes = ""
	switch {
	case s.view.Policy == nil:
		return s.newResult(NoPolicy)
	case request.Kind == Settle:
		return s.settleReservation(request)
	case request.Kind == Peek:
		return s.peekBalances(request)
	default:
		return s.decideRequest(request)
	}
}

// decideRequest admits or denies a Consume or Reserve request. In order, it replays the cached
// decision of a retry, evaluates every limit and rule, checks table capacity, commits the charges
// and caches the decision.
func (s *State) decideRequest(request *Request) Result {
	decision, nowMs := &s.record.Decision, s.timestamp.ClusterMs
	decision.Settlement = Settlement{}
	rejectsDelay := request.removeField(FieldNoDelay)
	var lookup requestLookup
	s.findRequest(request, &lookup)
	if lookup.isFound {
		return s.replayDecision(&lookup, rejectsDelay)
	}
	if s.applyAuthenticationRules(request) {
		return s.emitDecision(0)
	}
	if request.CostUnits == 0 {
		return s.newResult(Unpriced)
	}

	caller := request.callerIdentity()
	resolved := s.assignments.resolveLimits(&caller)
	if exceededLimit := s.collectCharges(request, &caller, resolved.limits); exceededLimit != nil {
		result := s.newResult(CostExceedsCapacity)
		result.Label = exceededLimit.label
		return result
	}
	evaluation := s.evaluateCharges()
	binding, capacities := evaluation.binding, &s.view.Policy.Tables
	allowed := binding.verdict.Allowed
	if rejectsDelay && allowed && evaluation.delayMs > 0 {
		return s.newDelayRequiredResult(binding.limit.label, evaluation.delayMs)
	}
	isReservation := allowed && request.Kind == Reserve
	if fullTable := s.findFullTable(&caller, &evaluation, isReservation); allowed && fullTable != "" {
		return s.newTableFullResult(fullTable)
	}
	if allowed && s.usesShares() && !s.requests.hasCapacity(&caller, capacities.Requests, nowMs) {
		return s.newTableFullResult(tableRequests)
	}
	canCache := s.requests.ensureCapacity(capacities.Requests, nowMs)
	if allowed && !canCache {
		return s.newTableFullResult(tableRequests)
	}

	decision.markOriginal(&resolved.entitlementReceipt)
	decision.Verdict = binding.toVerdict(nowMs)
	if isReservation || len(s.wouldDeny) > 0 {
		decision.Verdict.Label = s.getLabelVariant(decision.Verdict.Label, isReservation)
	}
	var fullInSeconds uint32
	if allowed {
		decision.Verdict.DelayMs = evaluation.delayMs
		fullInMs := binding.bucket.state.FullInMs(&binding.bucket.definition.limit, nowMs)
		fullInSeconds = uint32(min((fullInMs+999)/1000, math.MaxUint32))
	}
	if len(s.ruleCharges) > 0 {
		decision.RuleOutcomes = decision.RuleOutcomes.merge(s.finalizeRuleCharges())
	}
	decision.BaseRemainingMilli = s.finalizeCharges(allowed, isReservation)
	cached := cachedDecision{
		verdict:       decision.Verdict,
		fingerprint:   request.Fingerprint,
		number:        s.recordCount,
		fullInSeconds: fullInSeconds,
	}
	if isReservation {
		if s.openReservation(&lookup.key, &caller, request.CostUnits, &cached); s.usesShares() {
			// The reservation deduplicates the ID after the idempotency window, so the cached decision needs
			// only that window.
			cached.verdict.Label = s.getLabelVariant(binding.limit.label, false)
		}
	}
	if allowed {
		cached.owner = s.attributeRow(&caller, s.requests.countPasses(), capacities.Requests)
	}
	if canCache {
		s.requests.add(&lookup.key, lookup.hash, &cached)
	}
	return s.emitDecision(fullInSeconds)
}

// replayDecision returns the result of a request whose ID lookup found in the cache.
func (s *State) replayDecision(lookup *requestLookup, rejectsDelay bool) Result {
	if lookup.isReused {
		return s.newResult(IDReused)
	}
	cached := &lookup.cached
	remainingDelayMs := cached.verdict.DecidedAtMs + cached.verdict.DelayMs - s.timestamp.ClusterMs
	if rejectsDelay && remainingDelayMs > 0 {
		result := s.newDelayRequiredResult(cached.verdict.Label, remainingDelayMs)
		result.Replayed = true // The original request was charged.
		return result
	}
	s.record.Decision.Verdict = cached.verdict
	s.record.Decision.markReplay(cached.number)
	return s.emitDecision(cached.fullInSeconds)
}

func (s *State) newTableFullResult(tableName string) Result {
	result := s.newResult(TableFull)
	result.Reason = tableName
	return result
}

// emitDecision emits the decision in s.record and returns its result.
func (s *State) emitDecision(fullInSeconds uint32) Result {
	s.emitRecord(&s.record)
	decision := &s.record.Decision
	status := Denied
	if decision.Verdict.Allowed {
		status = Passed
	}
	return Result{
		Status: status, Replayed: decision.Replayed, FullInSeconds: fullInSeconds, Verdict: decision.Verdict,
		Number: s.record.Number, Receipt: s.record.Receipt, payload: string(decision.RuleOutcomes),
	}
}

func (s *State) newDelayRequiredResult(label *Label, delayMs int64) Result {
	result := s.newResult(DelayRequired)
	result.Label, result.RetryAfterMs = label, delayMs
	return result
}
