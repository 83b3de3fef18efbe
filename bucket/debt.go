package bucket

// Debt is the amount that a caller owes in addition to SpentMilli after it leaves a fixed window.
//
// A boundary releases in advance what the following window would refill. If repaying both that
// advance and the excess over a lower capacity would take longer than one window, the excess is
// released at the end of the window and recorded here instead. A Debt causes no denial under the
// current limit. It counts as spent when the capacity increases again, so switching between limits
// gains no capacity.
type Debt struct {
	// Milli was owed at AtMs, plus all charges since. It is repaid at Rate from AtMs on.
	Milli, AtMs int64
	Rate        Rate
}

// instantRate drains any amount within one millisecond.
var instantRate = Rate{Units: MaxUnits, PeriodMs: 1}

// computeOwedMilli rounds up. nowMs must not be before d.AtMs.
func (d *Debt) computeOwedMilli(nowMs int64) int64 {
	repaid := multiply(nowMs-d.AtMs, d.Rate.milliPerPeriod())
	if !repaid.less(multiply(d.Milli, d.Rate.PeriodMs)) {
		return 0
	}
	repaidMilli, _ := repaid.divide(d.Rate.PeriodMs)
	return d.Milli - repaidMilli
}

// adjust adds a charge or subtracts a refund at nowMs, and clears a Debt that is repaid.
func (d *Debt) adjust(deltaMilli, nowMs int64) {
	if d.Milli != 0 { // This check is inlined into every decision.
		d.adjustNonzero(deltaMilli, nowMs)
	}
}

func (d *Debt) adjustNonzero(deltaMilli, nowMs int64) {
	if d.Milli = min(d.Milli+deltaMilli, maxMilli); d.Milli <= 0 || d.computeOwedMilli(nowMs) == 0 {
		*d = Debt{}
	}
}

func (d *Debt) isValid(stateAtMs int64) bool {
	return *d == Debt{} || isInRange(d.Milli, 1, maxMilli) && isInRange(d.AtMs, 0, stateAtMs) && d.Rate.isValid()
}

// deferExcess caps the wait of s at one window, and returns the resulting Debt as of s.AtMs. s is
// the result of converting previous from the fixed window from to the limit to.
func (s *State) deferExcess(previous *State, from, to *Limit) Debt {
	if previous.Windows.PreviousMilli == 0 || previous.SpentMilli > from.capacityMilli() || !s.hasOverflow() {
		return Debt{}
	}
	if _, drainMs := s.computeOverflowEnd(to); s.AtMs+drainMs <= previous.AtMs+from.WindowMs {
		return Debt{}
	}
	advanceMilli := previous.Windows.computePreviousMilli(from, previous.AtMs)
	total := Debt{Milli: advanceMilli + s.SpentMilli, AtMs: previous.AtMs, Rate: s.Overflow}
	s.AtMs, s.Overflow = previous.Windows.PreviousEndMs+from.WindowMs-1, instantRate
	return Debt{Milli: min(total.computeOwedMilli(s.AtMs), s.SpentMilli), AtMs: s.AtMs, Rate: total.Rate}
}

// transferDebt applies a Debt from before a change of limit to s, the state after it.
func (s *State) transferDebt(debt Debt, from, to *Limit) {
	owedMilli := debt.computeOwedMilli(s.AtMs)
	if to.CapacityUnits > from.CapacityUnits {
		s.addSpent(to, max(0, min(owedMilli, to.capacityMilli())-s.SpentMilli))
	}
	// An overflow can be released instantly, so SpentMilli does not cover the Debt while one is set.
	if owedMilli > s.Debt.Milli && (owedMilli > s.SpentMilli || s.hasOverflow()) {
		s.Debt = Debt{Milli: owedMilli, AtMs: s.AtMs, Rate: selectFasterRate(debt.Rate, to.Rate())}
	}
}
