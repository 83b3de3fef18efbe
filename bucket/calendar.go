package bucket

// Calendar maps cluster time, the cluster's monotonic clock, to UTC. The zero Calendar treats them as equal.
type Calendar struct {
	// OffsetMs added to cluster time gives milliseconds since 1970.
	OffsetMs int64
	// SetBackAtMs is the cluster time of the last backward correction. SetBackByMs is how far that left
	// the calendar behind the latest date it had reached.
	SetBackAtMs, SetBackByMs int64
}

// WithOffset returns the calendar after its offset is corrected to offsetMs at cluster time nowMs.
func (c Calendar) WithOffset(offsetMs, nowMs int64) Calendar {
	behindMs := max(0, c.SetBackAtMs+c.SetBackByMs-nowMs) + c.OffsetMs - offsetMs
	if behindMs <= 0 {
		return Calendar{OffsetMs: offsetMs}
	}
	return Calendar{OffsetMs: offsetMs, SetBackAtMs: nowMs, SetBackByMs: min(behindMs, MaxWaitMs)}
}

// repeatedIntervalMs returns the length of the calendar interval that repeats after a backward
// correction. A correction of more than one window means that the previous date was wrong. Waiting
// to reach it again could take years, so in that case boundaries are only kept half a window apart.
func (l *Limit) repeatedIntervalMs() int64 {
	if l.Calendar.SetBackByMs > l.WindowMs {
		return l.WindowMs / 2
	}
	return l.Calendar.SetBackByMs
}

// computeWindowEndMs returns the end of the window that a charge at nowMs opens. It skips a
// boundary that the calendar reaches for the second time after a backward correction.
func (l *Limit) computeWindowEndMs(nowMs int64) int64 {
	endMs := l.findNextBoundary(nowMs)
	if endMs <= l.Calendar.SetBackAtMs+l.repeatedIntervalMs() {
		return min(l.findNextBoundary(endMs), nowMs+maxOpenWindows*l.WindowMs)
	}
	return endMs
}

// realignWindowEndMs returns the end of an open window after a calendar correction. A backward
// correction postpones it; the result is never earlier than endMs.
func (l *Limit) realignWindowEndMs(endMs, nowMs int64) int64 {
	if laterMs := l.findNextBoundary(endMs - 1); laterMs <= min(endMs+l.repeatedIntervalMs(), nowMs+2*l.WindowMs) {
		return laterMs
	}
	return endMs
}

// findNextBoundary returns the first window boundary after nowMs, in cluster time.
func (l *Limit) findNextBoundary(nowMs int64) int64 {
	if l.Zone != nil {
		return min(l.findZoneBoundary(nowMs+l.Calendar.OffsetMs)-l.Calendar.OffsetMs, nowMs+2*l.WindowMs)
	}
	return l.findLocalBoundary(nowMs+l.Calendar.OffsetMs) - l.Calendar.OffsetMs
}

// findLocalBoundary returns the first boundary after localMs. Both are wall clock
// readings, in milliseconds since 1970-01-01 00:00.
func (l *Limit) findLocalBoundary(localMs int64) int64 {
	const firstMondayMs = 4 * dayMs
	switch {
	case l.Monthly:
		return findFirstDayOfNextMonth(floorDiv(localMs, dayMs)) * dayMs
	case l.Weekly:
		return (floorDiv(localMs-firstMondayMs, WeekMs)+1)*WeekMs + firstMondayMs
	default:
		return (floorDiv(localMs, l.WindowMs) + 1) * l.WindowMs
	}
}

// findFirstDayOfNextMonth takes and returns days since 1970-01-01. It starts each year in March,
// which makes a leap day the last day of its year.
func findFirstDayOfNextMonth(day int64) int64 {
	const daysIn400Years, marchOfYearZero = 146_097, -719_468
	firstOfMarch := func(year int64) int64 {
		return marchOfYearZero + 365*year + floorDiv(year, 4) - floorDiv(year, 100) + floorDiv(year, 400)
	}
	year := floorDiv((day-marchOfYearZero)*400, daysIn400Years) + 1
	for firstOfMarch(year) > day {
		year--
	}
	first := firstOfMarch(year)
	for _, days := range [...]int64{31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31} {
		if first += days; first > day {
			return first
		}
	}
	return firstOfMarch(year + 1)
}

func floorDiv(dividend, divisor int64) int64 {
	if dividend < 0 {
		dividend -= divisor - 1
	}
	return dividend / divisor
}
