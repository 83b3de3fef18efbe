package bucket

func (s *State) hasOverflow() bool { return s.Overflow.PeriodMs != 0 }

// countStepsUntil returns the number of carry steps that reduce s.SpentMilli to targetMilli.
func (s *State) countStepsUntil(targetMilli int64, rate Rate) uint128 {
	return multiply(s.SpentMilli-targetMilli, rate.PeriodMs).subtract(toUint128(s.Carry))
}

// refillUntil reduces s.SpentMilli at rate for the time from s.AtMs to nowMs.
func (s *State) refillUntil(rate Rate, nowMs int64) {
	s.applyRefill(multiply(nowMs-s.AtMs, rate.milliPerPeriod()), rate)
	s.AtMs = nowMs
}

func (s *State) applyRefill(steps uint128, rate Rate) {
	if !steps.less(s.countStepsUntil(0, rate)) {
		s.SpentMilli, s.Carry = 0, 0
		return
	}
	refilled, carry := steps.add(toUint128(s.Carry)).divide(rate.PeriodMs)
	s.SpentMilli, s.Carry = s.SpentMilli-refilled, carry
}

// computeOverflowEnd returns the state at the end of the millisecond in which the overflow has
// fully drained, and the time from s.AtMs until then.
func (s *State) computeOverflowEnd(limit *Limit) (endState State, durationMs int64) {
	stepsPerMs := s.Overflow.milliPerPeriod()
	owedSteps := s.countStepsUntil(limit.capacityMilli(), s.Overflow)
	durationMs = computeRefillMs(owedSteps, stepsPerMs)
	endState.AtMs, endState.Debt = s.AtMs+durationMs, s.Debt
	endState.addSpent(limit, limit.capacityMilli())
	if durationMs < MaxWaitMs && !limit.Algorithm.IsWindowed() {
		// The remainder of that millisecond refills at the limit's own rate.
		unusedSteps := int64(multiply(durationMs, stepsPerMs).subtract(owedSteps).lo)
		steps, _ := multiply(unusedSteps, limit.Refill.milliPerPeriod()).divide(stepsPerMs)
		endState.applyRefill(toUint128(steps), limit.Refill)
	}
	return endState, durationMs
}
