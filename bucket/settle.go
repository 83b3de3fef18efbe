package bucket

// Charge advances s to nowMs and charges costUnits even if that exceeds the capacity. The spent
// amount saturates at MaxUnits.
func (s *State) Charge(limit *Limit, nowMs, costUnits int64) {
	s.Advance(limit, nowMs)
	chargedMilli := min(costUnits*MilliPerUnit, maxMilli-s.SpentMilli)
	s.addSpent(limit, chargedMilli)
	s.Debt.adjust(chargedMilli, s.AtMs)
}

// Refund advances s to nowMs and reverses up to milli of an earlier charge. chargedAtMs is the
// value of s.AtMs immediately after that charge. The caller must ensure that milli has not been
// released already. The refund is subtracted from the window or log entry that was charged, never
// from a later one.
func (s *State) Refund(limit *Limit, nowMs, chargedAtMs, milli int64) {
	s.Advance(limit, nowMs)
	spentBeforeMilli := s.SpentMilli
	switch milli = min(milli, s.SpentMilli); {
	case milli <= 0:
	case s.hasOverflow():
		s.SpentMilli -= milli
		*s = s.convertToLimit(s.Overflow, limit)
	case limit.Algorithm == SlidingLog:
		s.Log, milli = s.Log.withRefund(chargedAtMs, milli)
		s.SpentMilli -= milli
	case limit.Algorithm.IsWindowed():
		s.refundWindow(limit, chargedAtMs, milli)
	default:
		s.SpentMilli -= milli
	}
	s.Debt.adjust(s.SpentMilli-spentBeforeMilli, s.AtMs)
	if s.SpentMilli == 0 {
		s.Carry, s.Log = 0, nil
	}
}
