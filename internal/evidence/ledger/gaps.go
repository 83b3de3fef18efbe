package ledger

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// scrubInterval is the time between the background checksum verifications of two segments.
const scrubInterval = 20 * time.Second

// gap is a range [from, to) of missing records.
type gap struct {
	from, to uint64
	// frontier is the tree frontier at position to. It is empty if no segment starts there yet.
	frontier Span
}

func (g gap) isEmpty() bool { return g.from >= g.to }
func (g gap) overlaps(other gap) bool {
	return max(g.from, other.from) < min(g.to, other.to)
}

// listGaps returns the missing ranges above l.state.Floor, oldest first. The caller must hold l.mu.
func (l *Ledger) listGaps() (gaps []gap) {
	if !l.isStarted {
		return nil
	}
	position := l.state.Floor
	for _, s := range l.segments {
		if s.first > position {
			gaps = append(gaps, gap{from: position, to: s.first, frontier: s.base})
		}
		position = max(position, s.end)
	}
	if l.active == nil && position < l.builder.span.End {
		gaps = append(gaps, gap{from: position, to: l.builder.span.End})
	}
	return gaps
}

// refreshGapState recomputes the error that Err returns and wakes the repair loop. Call it, with l.mu held,
// after every change to the set of gaps.
func (l *Ledger) refreshGapState() {
	blockingErr := l.sequenceErr
	if !slices.ContainsFunc(l.listGaps(), l.droppedRange.overlaps) {
		l.droppedRange = gap{}
	} else if blockingErr == nil {
		blockingErr = fmt.Errorf("the ledger write queue was full and dropped records %d to %d; they are being "+
			"fetched from peers, and a restart would replay them from the Raft log",
			l.droppedRange.from, l.droppedRange.to-1)
	}
	l.lastErr.Store(&blockingErr)
	notifyWaiter(l.repairSignal)
}

// findSegment returns the segment that contains position, or else the next segment, or nil. The caller must
// hold l.mu.
func (l *Ledger) findSegment(position uint64) *segment {
	i, _ := slices.BinarySearchFunc(l.segments, position, func(s *segment, position uint64) int {
		if s.end <= position {
			return -1
		}
		return 1
	})
	if !l.isStarted || i == len(l.segments) {
		return nil
	}
	return l.segments[i]
}

// findForkedSegment returns a finalized segment that overlaps its successor, or whose end root differs from
// the successor's base root.
func (l *Ledger) findForkedSegment() (segment, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := len(l.segments) - 2; i >= 0 && l.isStarted; i-- {
		s, next := l.segments[i], l.segments[i+1]
		if s.isFinalized && (s.end > next.first || s.end == next.first && s.endRoot != next.baseRoot) {
			return l.cloneSegment(s), true
		}
	}
	return segment{}, false
}

// quarantineIfCorrupt turns s into a gap if err wraps errCorrupt. The file is renamed and kept until the gap
// is filled, because it may be the last copy.
func (l *Ledger) quarantineIfCorrupt(s *segment, err error) {
	if !errors.Is(err, errCorrupt) {
		return
	}
	l.mu.Lock()
	if l.active != nil && l.active.first == s.first {
		l.rotateSegment()
	}
	l.mu.Unlock()
	if l.writer.waitUntilDrained(l.ctx) != nil {
		return
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	i := slices.IndexFunc(l.segments, func(stored *segment) bool {
		return stored.first == s.first && stored.isFinalized && s.fileGeneration == l.fileGeneration
	})
	if i >= 0 {
		l.fileGeneration++
		l.segments = slices.Delete(l.segments, i, i+1)
		delete(l.obsoleteFiles, l.segmentPath(s.first)+quarantineSuffix)
		if !slices.Contains(l.quarantined, s.first) {
			l.quarantined = append(l.quarantined, s.first)
		}
		l.refreshGapState()
	}
	l.mu.Unlock()
	if i >= 0 {
		path := l.segmentPath(s.first)
		l.options.Logger.Error(
			"a ledger segment is corrupt and will be fetched from a peer", "file", path, "error", err,
		)
		// If the rename fails, the copy from the peer overwrites the file.
		_ = os.Rename(path, path+quarantineSuffix)
	}
}

// runScrubLoop verifies the checksums of the finalized segments in rotation, until the ledger is closed.
func (l *Ledger) runScrubLoop() {
	for position := uint64(0); sleep.For(l.ctx, scrubInterval); {
		var s segment
		l.mu.Lock()
		if stored := l.findSegment(position); stored != nil && stored.isFinalized {
			s = l.cloneSegment(stored)
		}
		l.mu.Unlock()
		position = s.end
		if s.isFinalized {
			l.quarantineIfCorrupt(&s, forEachFrame(l.segmentPath(s.first), s.bodyBytes, func([]byte) {}))
		}
	}
}
