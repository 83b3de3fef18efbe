package bucket

// State is one caller's usage of one limit. The zero State is a full bucket.
type State struct {
	// AtMs is the time up to which capacity has been released. It can be in the future after the state
	// leaves a fixed window.
	AtMs int64
	// SpentMilli is the charged amount that has not been released yet, rounded up.
	SpentMilli int64
	// Carry is the fraction of a milliunit that is already refilled, in carry steps. One step is
	// 1/PeriodMs of a milliunit, for the rate that currently drains the state.
	Carry int64
	// Overflow is the rate that drains the part of SpentMilli that ChangeLimit left above the capacity.
	// While it is set, Windows and Log are zero.
	Overflow Rate
	Windows  Windows
	// Log is nil unless a sliding log has entries.
	Log *Log
	// Debt is zero unless the state has recently left a fixed window.
	Debt Debt
}

// Verdict is the result of checking one cost against one limit.
type Verdict struct {
	Allowed bool
	// RemainingMilli is the balance after the verdict, rounded down.
	RemainingMilli int64
	// RetryAfterMs is the shortest wait after which a denied cost fits.
	RetryAfterMs int64
	// DelayMs is how long a leaky bucket delays an allowed request.
	DelayMs int64
}

// TryCharge is State.TryCharge on a copy of s. It returns the updated copy.
func TryCharge(s State, limit Limit, nowMs, costUnits int64) (State, Verdict) {
	verdict := s.TryCharge(&limit, nowMs, costUnits)
	return s, verdict
}

// TryCharge advances s to nowMs and charges costUnits if the balance covers it. costUnits must be
// between 1 and limit.CapacityUnits. A denied cost is not charged.
func (s *State) TryCharge(limit *Limit, nowMs, costUnits int64) Verdict {
	s.Advance(limit, nowMs)
	capacity, cost := limit.capacityMilli(), costUnits*MilliPerUnit
	if s.SpentMilli+cost > capacity {
		return Verdict{
			RemainingMilli: s.RemainingMilli(limit),
			RetryAfterMs:   s.computeWaitMs(capacity-cost, limit, nowMs),
		}
	}
	verdict := Verdict{Allowed: true, RemainingMilli: capacity - s.SpentMilli - cost}
	if limit.Algorithm == LeakyBucket {
		// The refill pause after leaving a fixed window does not count as queueing delay.
		verdict.DelayMs = s.FullInMs(limit, s.AtMs)
	}
	s.addSpent(limit, cost)
	s.Debt.adjust(cost, s.AtMs)
	return verdict
}

// RemainingMilli returns the balance at s.AtMs.
func (s *State) RemainingMilli(limit *Limit) int64 { return max(0, limit.capacityMilli()-s.SpentMilli) }

// FullInMs returns the time until the bucket is full. s must have been advanced to nowMs.
func (s *State) FullInMs(limit *Limit, nowMs int64) int64 { return s.computeWaitMs(0, limit, nowMs) }

// IsEvictable reports whether s is equivalent to the zero State from nowMs on. It does not modify
// s.
func (s *State) IsEvictable(limit *Limit, nowMs int64) bool {
	advanced := *s
	advanced.Advance(limit, nowMs)
	return advanced.SpentMilli == 0 && advanced == State{AtMs: nowMs}
}

// IsValid reports whether s, for example as decoded from a snapshot, is consistent with limit.
// limit must be valid.
func (s *State) IsValid(limit *Limit) bool {
	if !isInRange(s.AtMs, 0, 2*MaxWaitMs) || !isInRange(s.SpentMilli, 0, maxMilli) || !s.Debt.isValid(s.AtMs) {
		return false
	}
	expected := State{AtMs: s.AtMs, SpentMilli: s.SpentMilli, Debt: s.Debt}
	switch {
	case s.hasOverflow():
		expected.Carry, expected.Overflow = s.Carry, s.Overflow
		return *s == expected && s.Overflow.isValid() && s.SpentMilli > limit.capacityMilli() &&
			isInRange(s.Carry, 0, s.Overflow.PeriodMs-1)
	case !limit.Algorithm.IsWindowed():
		expected.Carry = s.Carry
		return *s == expected && isInRange(s.Carry, 0, limit.Refill.PeriodMs-1) && (s.SpentMilli > 0 || s.Carry == 0)
	case limit.Algorithm == SlidingLog:
		expected.Log = s.Log
		return *s == expected && s.isLogValid(limit)
	default:
		expected.Windows = s.Windows
		return *s == expected && s.areWindowsValid(limit)
	}
}

// Advance releases the capacity that refills or expires between s.AtMs and nowMs.
func (s *State) Advance(limit *Limit, nowMs int64) {
	if nowMs <= s.AtMs {
		return
	}
	s.Debt.adjust(0, nowMs)
	if s.hasOverflow() {
		endState, durationMs := s.computeOverflowEnd(limit)
		if nowMs-s.AtMs < durationMs {
			s.refillUntil(s.Overflow, nowMs)
			return
		}
		*s = endState
	}
	switch limit.Algorithm {
	case TokenBucket, LeakyBucket:
		s.refillUntil(limit.Refill, nowMs)
	case FixedWindow, SlidingCounter:
		s.advanceWindows(limit, nowMs)
	case SlidingLog:
		s.advanceLog(limit, nowMs)
	}
}

// addSpent charges milli at s.AtMs without checking the capacity.
func (s *State) addSpent(limit *Limit, milli int64) {
	s.SpentMilli += milli
	switch {
	case !limit.Algorithm.IsWindowed(), s.hasOverflow(), milli == 0:
	case limit.Algorithm == SlidingLog:
		s.Log = s.Log.withCharge(s.AtMs, milli, limit.WindowMs)
	case s.Windows.EndMs == 0:
		s.Windows.EndMs = limit.computeWindowEndMs(s.AtMs)
	}
}

// computeWaitMs returns the time from nowMs until s.SpentMilli is at most targetMilli. targetMilli
// must not exceed the capacity.
func (s *State) computeWaitMs(targetMilli int64, limit *Limit, nowMs int64) int64 {
	if s.SpentMilli <= targetMilli {
		return 0
	}
	if s.hasOverflow() {
		endState, durationMs := s.computeOverflowEnd(limit)
		return min(s.AtMs-nowMs+durationMs+endState.computeWaitMs(targetMilli, limit, endState.AtMs), MaxWaitMs)
	}
	var targetAtMs int64
	switch limit.Algorithm {
	case TokenBucket, LeakyBucket:
		targetAtMs = s.AtMs + computeRefillMs(s.countStepsUntil(targetMilli, limit.Refill),
			limit.Refill.milliPerPeriod())
	case FixedWindow:
		targetAtMs = s.Windows.EndMs
	case SlidingCounter:
		targetAtMs = s.findCounterTargetMs(targetMilli, limit)
	case SlidingLog:
		targetAtMs = s.Log.findTimeOfSum(s.SpentMilli-targetMilli) + limit.WindowMs
	}
	return min(targetAtMs-nowMs, MaxWaitMs)
}
