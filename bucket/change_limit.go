package bucket

// ChangeLimit converts s from one limit to another at nowMs. It preserves the spent amount.
//
// If both limits have the same algorithm and window, every charge is released at its original time.
// Otherwise the spent amount counts as charged at nowMs under the new limit. The excess over the
// new capacity (the overflow) drains first, at the faster of the two rates, so that a downgraded
// caller does not repay a large allowance at a small limit's rate. If from is a fixed window, the
// overflow ends within one window, and the remainder becomes a Debt.
func ChangeLimit(s State, from, to Limit, nowMs int64) State {
	s.Advance(&from, nowMs)
	debt := s.Debt
	s.Debt = Debt{}
	next := ChangeLimitWithoutDebt(s, from, to, nowMs)
	if from.Algorithm == FixedWindow {
		next.Debt = next.deferExcess(&s, &from, &to)
	}
	if debt.Milli != 0 {
		next.transferDebt(debt, &from, &to)
	}
	return next
}

// ChangeLimitWithoutDebt is ChangeLimit as cluster level 1 defines it: a state that leaves a fixed
// window repays the advance (see Debt) and then the overflow, which can take up to two windows.
func ChangeLimitWithoutDebt(s State, from, to Limit, nowMs int64) State {
	s.Advance(&from, nowMs)
	sameWindows := to.Algorithm.IsWindowed() && to.Algorithm == from.Algorithm && to.WindowMs == from.WindowMs &&
		to.Monthly == from.Monthly && to.Weekly == from.Weekly
	if sameWindows && !s.hasOverflow() {
		if to.Calendar != from.Calendar && s.Windows.EndMs != 0 {
			s.Windows.EndMs = to.realignWindowEndMs(s.Windows.EndMs, s.AtMs)
		}
		if to.Zone != from.Zone {
			s.changeZone(&from, &to)
		}
		return s
	}
	drainRate := from.Rate()
	if s.hasOverflow() {
		drainRate = s.Overflow
	}
	if from.Algorithm == FixedWindow {
		s.AtMs += s.computeRefillPauseMs(&from, selectFasterRate(from.Rate(), to.Rate()))
	}
	return s.convertToLimit(drainRate, &to)
}

// computeRefillPauseMs returns how long refill pauses for a state that leaves the fixed window
// from.
//
// A boundary releases in advance what the following window would refill. Without the pause, a
// caller that switches to a fixed window at each boundary and to another limit in between would get
// the sum of both rates. An overflow does not drain during the pause either, for the same reason.
func (s *State) computeRefillPauseMs(from *Limit, refillRate Rate) int64 {
	if s.Windows.PreviousMilli == 0 {
		return 0
	}
	advanceMilli := s.Windows.computePreviousMilli(from, s.AtMs)
	lastMs := s.Windows.PreviousEndMs + from.WindowMs - 1
	return min(lastMs-s.AtMs, computeRefillMs(multiply(advanceMilli, refillRate.PeriodMs), refillRate.milliPerPeriod()))
}

func selectFasterRate(a, b Rate) Rate {
	if a.IsFasterThan(b) {
		return a
	}
	return b
}

// convertToLimit returns a state for limit in which s.SpentMilli was charged at s.AtMs. drainRate
// is the rate in whose steps s.Carry is expressed.
func (s *State) convertToLimit(drainRate Rate, limit *Limit) State {
	next, rate := State{AtMs: s.AtMs, Debt: s.Debt}, limit.Rate()
	if s.SpentMilli > limit.capacityMilli() {
		rate = selectFasterRate(drainRate, rate)
		next.Overflow = rate
	}
	next.addSpent(limit, s.SpentMilli)
	if next.hasOverflow() || !limit.Algorithm.IsWindowed() {
		// Rounding down costs the caller less than a microsecond of refill.
		next.Carry, _ = multiply(s.Carry, rate.PeriodMs).divide(drainRate.PeriodMs)
	}
	return next
}
