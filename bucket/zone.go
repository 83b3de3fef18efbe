package bucket

import "sort"

// Zone is a time zone as a table of UTC offsets, so that using it reads no zone
// database. It is immutable. A nil *Zone is UTC.
type Zone struct {
	// InitialOffsetMs applies before the first transition.
	InitialOffsetMs int64
	// Transitions is in ascending order of AtMs. The last offset applies indefinitely.
	Transitions []Transition
}

// Transition is a change of UTC offset at AtMs, in milliseconds since 1970 UTC.
type Transition struct{ AtMs, OffsetMs int64 }

// OffsetMsAt returns the local time minus UTC at unixMs.
func (z *Zone) OffsetMsAt(unixMs int64) int64 {
	if z == nil {
		return 0
	}
	return z.offsetMsBefore(z.findNextTransition(unixMs))
}

// findNextTransition returns the index of the first transition after unixMs.
func (z *Zone) findNextTransition(unixMs int64) int {
	return sort.Search(len(z.Transitions), func(i int) bool { return z.Transitions[i].AtMs > unixMs })
}

func (z *Zone) offsetMsBefore(index int) int64 {
	if index == 0 {
		return z.InitialOffsetMs
	}
	return z.Transitions[index-1].OffsetMs
}

// findZoneBoundary returns the first boundary after unixMs in l.Zone.
//
// A boundary that the local clock skips occurs at the transition. One that the
// clock repeats occurs only once, so a day is never split in two, unless the window
// is no longer than the repeated interval: a window of 1m must not last an hour.
func (l *Limit) findZoneBoundary(unixMs int64) int64 {
	zone := l.Zone
	index := zone.findNextTransition(unixMs)
	offsetMs := zone.offsetMsBefore(index)
	localMs := unixMs + offsetMs
	if index > 0 {
		if previousOffsetMs := zone.offsetMsBefore(index - 1); previousOffsetMs-offsetMs < l.WindowMs {
			localMs = max(localMs, zone.Transitions[index-1].AtMs+previousOffsetMs-1)
		}
	}
	boundaryMs := l.findLocalBoundary(localMs)
	for _, next := range zone.Transitions[index:] {
		if boundaryMs-offsetMs < next.AtMs {
			break
		}
		if offsetMs-next.OffsetMs >= l.WindowMs {
			boundaryMs = l.findLocalBoundary(next.AtMs + next.OffsetMs - 1)
		}
		if offsetMs = next.OffsetMs; boundaryMs-offsetMs <= next.AtMs {
			return next.AtMs
		}
	}
	return boundaryMs - offsetMs
}

// changeZone moves the state of a fixed window to a limit that may differ in Zone.
// Each local period grants its capacity once: a window ends when its period has
// ended in both zones, and a period that has ended in from.Zone does not reopen.
func (s *State) changeZone(from, to *Limit) {
	postpone := func(endMs int64) int64 {
		unixMs := endMs + to.Calendar.OffsetMs
		shiftMs := from.Zone.OffsetMsAt(unixMs) - to.Zone.OffsetMsAt(unixMs)
		if laterMs := to.findNextBoundary(endMs - 1); laterMs <= min(endMs+shiftMs, s.AtMs+maxOpenWindows*to.WindowMs) {
			return laterMs
		}
		return endMs
	}
	switch windows := &s.Windows; {
	case windows.EndMs != 0:
		windows.EndMs = postpone(windows.EndMs)
	case windows.PreviousMilli != 0:
		windows.PreviousEndMs = postpone(windows.PreviousEndMs)
		s.AtMs = max(s.AtMs, windows.PreviousEndMs)
	}
}
