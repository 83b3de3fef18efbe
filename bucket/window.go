package bucket

// maxOpenWindows is the maximum time until the end of the current window, in window lengths.
const maxOpenWindows = 3

// Windows is the state of a fixed window or a sliding counter.
type Windows struct {
	// EndMs is the end of the current window, or zero if that window has no charges.
	EndMs int64
	// PreviousMilli was spent in the window that ended at PreviousEndMs, and decays linearly to zero
	// over the following window. A sliding counter counts the remainder as spent. A fixed window uses
	// it only in ChangeLimit.
	PreviousMilli, PreviousEndMs int64
}

// computePreviousMilli returns the part of PreviousMilli that has not decayed at nowMs, rounded up.
func (windows *Windows) computePreviousMilli(limit *Limit, nowMs int64) int64 {
	if windows.PreviousMilli == 0 {
		return 0
	}
	remainingMs := windows.PreviousEndMs + limit.WindowMs - nowMs
	milli, _ := multiply(windows.PreviousMilli, remainingMs).add(toUint128(limit.WindowMs - 1)).divide(limit.WindowMs)
	return milli
}

// previousWindowMilli returns the part of SpentMilli that was charged in the previous window.
func (s *State) previousWindowMilli(limit *Limit) int64 {
	if limit.Algorithm == FixedWindow {
		return 0
	}
	return s.Windows.computePreviousMilli(limit, s.AtMs)
}

func (s *State) advanceWindows(limit *Limit, nowMs int64) {
	windows, currentMilli := &s.Windows, s.SpentMilli-s.previousWindowMilli(limit)
	if windows.EndMs != 0 && nowMs >= windows.EndMs {
		*windows, currentMilli = Windows{PreviousMilli: currentMilli, PreviousEndMs: windows.EndMs}, 0
	}
	if nowMs >= windows.PreviousEndMs+limit.WindowMs {
		windows.PreviousMilli, windows.PreviousEndMs = 0, 0
	}
	s.AtMs = nowMs
	s.SpentMilli = currentMilli + s.previousWindowMilli(limit)
}

// findCounterTargetMs returns the time at which a sliding counter has decayed to targetMilli.
func (s *State) findCounterTargetMs(targetMilli int64, limit *Limit) int64 {
	currentMilli := s.SpentMilli - s.previousWindowMilli(limit)
	decayingMilli, fromMs := currentMilli, s.Windows.EndMs
	if currentMilli <= targetMilli {
		decayingMilli, fromMs, targetMilli = s.Windows.PreviousMilli, s.Windows.PreviousEndMs, targetMilli-currentMilli
	}
	earlyMs, _ := multiply(targetMilli, limit.WindowMs).divide(decayingMilli)
	return fromMs + limit.WindowMs - earlyMs
}

func (s *State) refundWindow(limit *Limit, chargedAtMs, milli int64) {
	windows, currentMilli := &s.Windows, s.SpentMilli-s.previousWindowMilli(limit)
	if chargedAtMs >= windows.PreviousEndMs {
		currentMilli -= min(milli, currentMilli)
	} else if windows.PreviousMilli -= min(milli, windows.PreviousMilli); windows.PreviousMilli == 0 {
		windows.PreviousEndMs = 0
	}
	if currentMilli == 0 {
		windows.EndMs = 0
	}
	s.SpentMilli = currentMilli + s.previousWindowMilli(limit)
}

func (s *State) areWindowsValid(limit *Limit) bool {
	windows := &s.Windows
	switch {
	case !isInRange(windows.PreviousMilli, 0, maxMilli),
		windows.PreviousMilli == 0 && windows.PreviousEndMs != 0,
		windows.PreviousMilli != 0 && !isInRange(windows.PreviousEndMs, s.AtMs-limit.WindowMs+1, s.AtMs):
		return false
	case windows.EndMs == 0:
		return s.SpentMilli == s.previousWindowMilli(limit)
	default:
		return s.SpentMilli > s.previousWindowMilli(limit) &&
			isInRange(windows.EndMs, s.AtMs+1, s.AtMs+maxOpenWindows*limit.WindowMs)
	}
}
