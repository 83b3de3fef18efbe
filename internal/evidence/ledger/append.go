package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// Append copies record to the end of the ledger. It never blocks on disk I/O. A record whose Number is not the
// next position is a fatal error, which FatalErr reports.
func (l *Ledger) Append(record *fsm.Record) {
	l.mu.Lock()
	if !l.isStarted {
		l.resumeAt(resumePoint{})
	}
	if next := l.builder.span.End; record.Number == next {
		l.builder.appendRecord(record)
		if l.builder.isBlockFull() {
			l.flushAndRotate()
		}
	} else if l.sequenceErr == nil {
		l.sequenceErr = fmt.Errorf("ledger record out of order: received position %d, expected %d", record.Number, next)
		l.refreshGapState()
	}
	l.mu.Unlock()
}

// PrefetchCallers loads the encoder's table rows for callers into the CPU cache, so that the following Append
// calls do not stall on cache misses. It is the hook for fsm.State.PrefetchCallers.
func (l *Ledger) PrefetchCallers(callers []table.Hash) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.builder.encoder; e != nil {
		l.prefetchBuffer = e.callers.Prefetch(callers, l.prefetchBuffer)
	}
}

// CreateResumePoint ends the active segment and returns the encoded state that Resume needs to continue after
// the last record.
func (l *Ledger) CreateResumePoint() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isStarted {
		l.resumeAt(resumePoint{})
	}
	l.rotateSegment()
	point := l.builder.buildResumePoint()
	return point.appendBinary(nil)
}

// Resume continues from encodedPoint, which CreateResumePoint returned on this node or another. Missing
// earlier records are fetched from peers in the background.
func (l *Ledger) Resume(encodedPoint []byte) error {
	point, err := parseResumePoint(encodedPoint)
	if err != nil {
		return fmt.Errorf("reading the snapshot's ledger resume point: %w", err)
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	// A merged segment can span a resume point. If it is corrupt, resumeAt turns it into a gap.
	if err := l.truncateAt(&point.frontier); err != nil && !errors.Is(err, errCorrupt) {
		return fmt.Errorf("truncating the ledger at position %d: %w", point.frontier.End, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finalizeSegment()
	l.resumeAt(point)
	return nil
}

// resumeAt discards everything after point, because Raft log replay appends it again, and opens a segment
// there. The caller must hold l.mu.
func (l *Ledger) resumeAt(point resumePoint) {
	position := point.frontier.End
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool {
		if s.end > position {
			l.writer.enqueue(writeTask{removePath: l.segmentPath(s.first)})
		}
		return s.end > position
	})
	l.quarantined = slices.DeleteFunc(l.quarantined, func(first uint64) bool {
		if first >= position {
			l.writer.enqueue(writeTask{removePath: l.segmentPath(first) + quarantineSuffix})
		}
		return first >= position
	})
	for path, first := range l.obsoleteFiles {
		// The writer may reuse these paths, so the deletion must be ordered in its queue.
		if first >= position {
			l.writer.enqueue(writeTask{removePath: path})
			delete(l.obsoleteFiles, path)
		}
	}
	l.stateChanged = true
	l.isStarted, l.droppedRange, l.sequenceErr = true, gap{}, nil
	l.fileGeneration++
	l.state.Floor = min(l.state.Floor, position)
	l.openActiveSegment(point)
	l.refreshGapState()
}

// openActiveSegment starts a segment at point. Its file is created when its first block is flushed. If the
// write queue is full, l.active stays nil and the segment's blocks are dropped.
func (l *Ledger) openActiveSegment(point resumePoint) {
	l.pendingHeader = l.builder.startSegment(point)
	l.active, l.activeSince = nil, time.Now()
	if l.writer.hasCapacity() {
		described := l.builder.describeSegment(0)
		l.active = &described
		l.segments = append(l.segments, l.active)
	}
}

// flushAndRotate flushes the current block, and rotates the segment if it has reached its size limit.
func (l *Ledger) flushAndRotate() {
	l.flushBlock()
	if !l.isStarted || l.builder.isEmpty() {
		return
	}
	if l.builder.bodyBytes >= min(maxSegmentBytes, l.budgetBytes/8) ||
		l.builder.encoder.countEntries() >= maxSegmentEntries {
		l.rotateSegment()
	}
}

// flushBlock queues the current block for the writer or, if l.active is nil, adds it to l.droppedRange.
func (l *Ledger) flushBlock() {
	if !l.isStarted || l.builder.isBlockEmpty() {
		return
	}
	frame := l.builder.finishBlock(l.writer.acquireBuffer(l.builder.isBlockFull()))
	if l.active == nil {
		if l.droppedRange.isEmpty() {
			l.droppedRange.from = l.builder.span.Begin
		}
		l.droppedRange.to = l.builder.span.End
		l.refreshGapState()
		return
	}
	if l.pendingHeader != nil {
		l.writer.enqueue(writeTask{createPath: l.segmentPath(l.active.first), data: l.pendingHeader})
		l.pendingHeader = nil
	}
	l.writer.enqueue(writeTask{data: frame})
	*l.active = l.builder.describeSegment(l.builder.bodyBytes)
}

// finalizeSegment queues the last block and the trailer of the active segment, or discards the segment if it
// is empty. The caller must open the next segment.
func (l *Ledger) finalizeSegment() {
	l.flushBlock()
	switch {
	case l.active == nil:
	case l.builder.isEmpty():
		l.segments = l.segments[:len(l.segments)-1]
	default:
		l.writer.enqueue(writeTask{data: l.builder.encodeTrailer(), finalizedSegment: l.active})
	}
}

// rotateSegment finalizes the active segment and opens the next one.
func (l *Ledger) rotateSegment() {
	if l.isStarted {
		l.finalizeSegment()
		l.openActiveSegment(l.builder.buildResumePoint())
	}
}

// setFinalized is called by the writer after the file of s has been synced.
func (l *Ledger) setFinalized(s *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.isFinalized = true
}
