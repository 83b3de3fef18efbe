package bucket

import (
	"iter"
	"slices"
	"sort"
)

const (
	// ExactLogEntries is the number of entries that a sliding log stores with millisecond precision.
	// Beyond it, the time of each new entry is rounded up to a multiple of WindowMs/ExactLogEntries.
	// Rounding can extend a denial by that interval, but never admits more.
	ExactLogEntries = 4096
	// MaxLogEntries is the maximum length of a sliding log. An entry occupies 16 bytes.
	MaxLogEntries = 2*ExactLogEntries + 2

	// maxLogRefunds is the number of pending refunds at which a log is rebuilt.
	maxLogRefunds = 32
)

// LogEntry is the total charged in one millisecond.
type LogEntry struct{ AtMs, Milli int64 }

// Log holds the entries of a sliding log, oldest first. It is a persistent data structure: each
// version is immutable and shares memory with its predecessor, so an update takes amortized
// constant time and any goroutine may read an old version.
type Log struct {
	// older holds every entry except the newest, with Milli as a running total. The totals may wrap
	// around, because only their differences are used.
	older  []LogEntry
	newest LogEntry
	// refunds have not yet been subtracted from the running totals.
	refunds []LogEntry
	// grossMilli is the last running total. expiredMilli is the running total of the expired entries,
	// minus their refunds.
	grossMilli, expiredMilli int64
	// expiredCount is the number of expired entries that may still occupy the backing array.
	expiredCount int
}

// NewLog returns a log that contains entries, or nil if there are none.
func NewLog(entries iter.Seq[LogEntry]) *Log {
	var l *Log
	for entry := range entries {
		if l == nil {
			l = &Log{newest: entry}
		} else {
			l.appendEntry(entry)
		}
	}
	return l
}

// Len returns the number of entries. A nil *Log has none.
func (l *Log) Len() int {
	if l == nil {
		return 0
	}
	return len(l.older) + 1
}

// Entries yields the entries, oldest first.
func (l *Log) Entries(yield func(LogEntry) bool) {
	if l == nil {
		return
	}
	var previousSum int64
	for i, entry := range l.older {
		sum := l.sumThrough(i)
		if !yield(LogEntry{entry.AtMs, sum - previousSum}) {
			return
		}
		previousSum = sum
	}
	yield(l.newest)
}

// sumThrough returns the sum of l.older[:i+1] after refunds. i may be -1.
func (l *Log) sumThrough(i int) int64 {
	if i < 0 {
		return 0
	}
	milli := l.older[i].Milli - l.expiredMilli
	for _, refund := range l.refunds {
		if refund.AtMs <= l.older[i].AtMs {
			milli -= refund.Milli
		}
	}
	return milli
}

// countBefore returns the number of entries in l.older whose time is before atMs.
func (l *Log) countBefore(atMs int64) int {
	if len(l.older) == 0 || l.older[0].AtMs >= atMs {
		return 0
	}
	return sort.Search(len(l.older), func(i int) bool { return l.older[i].AtMs >= atMs })
}

// findTimeOfSum returns the time of the first entry at which the cumulative sum reaches milli.
func (l *Log) findTimeOfSum(milli int64) int64 {
	if i := sort.Search(len(l.older), func(i int) bool { return l.sumThrough(i) >= milli }); i < len(l.older) {
		return l.older[i].AtMs
	}
	return l.newest.AtMs
}

// withCharge returns a new version of the log that includes a charge of milli at atMs.
func (l *Log) withCharge(atMs, milli, windowMs int64) *Log {
	if l == nil {
		return &Log{newest: LogEntry{atMs, milli}}
	}
	next := *l
	if atMs <= l.newest.AtMs {
		next.newest.Milli += milli
		return &next
	}
	if l.Len() >= ExactLogEntries {
		stepMs := computeLogStepMs(windowMs)
		atMs = (atMs + stepMs - 1) / stepMs * stepMs
	}
	next.appendEntry(LogEntry{atMs, milli})
	return &next
}

func computeLogStepMs(windowMs int64) int64 {
	return (windowMs + ExactLogEntries - 1) / ExactLogEntries
}

func (l *Log) appendEntry(entry LogEntry) {
	l.grossMilli += l.newest.Milli
	l.older, l.newest = appendShared(l.older, LogEntry{l.newest.AtMs, l.grossMilli}), entry
}

// appendShared appends entry without overwriting an element that another version has appended to
// the same backing array. A discarded version (for example, of a denied request) appended an
// identical entry, so it does not force a copy.
func appendShared(entries []LogEntry, entry LogEntry) []LogEntry {
	if n := len(entries); n < cap(entries) {
		switch longer := entries[:n+1]; longer[n] {
		case entry:
			return longer
		case LogEntry{}:
		default:
			entries = slices.Clip(entries)
		}
	}
	return append(entries, entry)
}

// withRefund returns a new version of the log with up to milli subtracted from the first entry at
// or after atMs, and the amount subtracted.
func (l *Log) withRefund(atMs, milli int64) (*Log, int64) {
	next, i := *l, l.countBefore(atMs)
	if i == len(l.older) {
		milli = min(milli, l.newest.Milli)
		next.newest.Milli -= milli
		return &next, milli
	}
	milli = min(milli, l.sumThrough(i)-l.sumThrough(i-1))
	next.refunds = appendShared(l.refunds, LogEntry{l.older[i].AtMs, milli})
	if len(next.refunds) >= maxLogRefunds {
		return NewLog(next.Entries), milli
	}
	return &next, milli
}

func (s *State) advanceLog(limit *Limit, nowMs int64) {
	s.AtMs = nowMs
	oldestMs := nowMs - limit.WindowMs + 1
	if s.Log == nil || s.Log.newest.AtMs < oldestMs {
		s.Log, s.SpentMilli = nil, 0
		return
	}
	expiringCount := s.Log.countBefore(oldestMs)
	if expiringCount == 0 {
		return
	}
	next, milli := *s.Log, s.Log.sumThrough(expiringCount-1)
	next.older = next.older[expiringCount:]
	next.expiredMilli += milli
	next.expiredCount += expiringCount
	switch s.SpentMilli -= milli; {
	case s.SpentMilli == 0:
		s.Log = nil
	case next.expiredCount > next.Len()+maxLogRefunds:
		s.Log = NewLog(next.Entries)
	default:
		s.Log = &next
	}
}

func (s *State) isLogValid(limit *Limit) bool {
	remainingMilli, previousMs := s.SpentMilli, s.AtMs-limit.WindowMs
	for entry := range s.Log.Entries {
		if !isInRange(entry.AtMs, previousMs+1, s.AtMs+computeLogStepMs(limit.WindowMs)) ||
			!isInRange(entry.Milli, 0, remainingMilli) {
			return false
		}
		remainingMilli, previousMs = remainingMilli-entry.Milli, entry.AtMs
	}
	return remainingMilli == 0 && s.Log.Len() <= MaxLogEntries
}

// PostponeNewestLogEntry advances s to nowMs and moves its newest log entry to that time, so that a
// charge at nowMs adds no entry. The entry then expires later, so the limit may deny for longer but
// never admits more.
func (s *State) PostponeNewestLogEntry(limit *Limit, nowMs int64) {
	s.Advance(limit, nowMs)
	if s.Log != nil && s.Log.newest.AtMs < s.AtMs {
		postponed := *s.Log
		postponed.newest.AtMs = s.AtMs
		s.Log = &postponed
	}
}
