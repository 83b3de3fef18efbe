package ledger

import (
	"slices"
)

const (
	// compactionLevel is the lowest cluster level at which every node can read prunedFormatVersion.
	compactionLevel = 2
	// The newest 1/recentBytesDivisor of the budget is never compacted, so that an
	// archive can copy denials before they are pruned.
	recentBytesDivisor = 8
	// A compacted segment is merged with its successors until it has mergedSegmentBytes of records or spans
	// 1/mergedAgeDivisor of MaxAge. Without merging, the per-file overhead would grow in proportion to the
	// number of pruned records.
	mergedSegmentBytes = 1 << 20
	mergedAgeDivisor   = 16
)

// SetLevel records the cluster level. Call it only after the data directory has been marked to reject older
// builds.
func (l *Ledger) SetLevel(level uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if level >= compactionLevel && level > l.state.Level {
		l.state.Level, l.stateChanged = level, true
	}
}

// findCompactable returns the index of the oldest non-recent segment that may contain prunable records, or -1.
// The caller must hold l.mu.
func (l *Ledger) findCompactable() int {
	if l.state.Level < compactionLevel {
		return -1
	}
	remainingBytes := l.sumBytesFrom(0)
	for i, s := range l.segments {
		if remainingBytes <= l.budgetBytes/recentBytesDivisor || s == l.active {
			break
		}
		if s.hasPrunable {
			return i
		}
		remainingBytes -= s.bodyBytes + fileOverheadBytes
	}
	return -1
}

// canMerge reports whether next may be appended to a merged segment that starts with first and already has
// recordBytes of records. The caller must hold l.mu.
func (l *Ledger) canMerge(first, next *segment, recordBytes int64) bool {
	// A large policy makes each segment header large, which takes larger segments to amortize.
	const recordBytesPerHeaderByte = 8
	targetBytes := max(min(mergedSegmentBytes, l.budgetBytes/16), recordBytesPerHeaderByte*first.headerBytes)
	spanMs := next.newestMs - first.oldestMs
	return recordBytes < min(targetBytes, l.budgetBytes/8) && recordBytes+next.bodyBytes <= maxCompactedBytes &&
		(first.oldestMs == 0 || spanMs <= l.options.MaxAge.Milliseconds()/mergedAgeDivisor)
}

// maxCompactedBytes limits the input of one compaction, and therefore its memory use and duration.
const maxCompactedBytes = maxSegmentBytes + 4*mergedSegmentBytes

// planCompaction returns the consecutive finalized segments that the next compaction may merge: a small
// predecessor if there is one, and enough segments to cover the excess over the size budget.
func (l *Ledger) planCompaction() (sources []segment, hasPredecessor bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	excessBytes, index := l.sumBytesFrom(0)-l.budgetBytes, l.findCompactable()
	if excessBytes <= 0 || index < 0 || !l.segments[index].isFinalized {
		return nil, false
	}
	if index > 0 {
		previous, s := l.segments[index-1], l.segments[index]
		if previous.precedes(s) && l.canMerge(previous, s, previous.bodyBytes-previous.headerBytes) {
			sources, hasPredecessor = append(sources, l.cloneSegment(previous)), true
		}
	}
	remainingBytes, inputBytes := l.sumBytesFrom(l.segments[index].first), int64(0)
	for i, s := range l.segments[index:] {
		if i > 0 && (!s.isFinalized || !sources[len(sources)-1].precedes(s) || inputBytes >= excessBytes ||
			inputBytes+s.bodyBytes > maxCompactedBytes ||
			remainingBytes-inputBytes <= l.budgetBytes/recentBytesDivisor) {
			break
		}
		sources, inputBytes = append(sources, l.cloneSegment(s)), inputBytes+s.bodyBytes+fileOverheadBytes
	}
	return sources, hasPredecessor
}

// compactSegments prunes the oldest prunable records if the ledger exceeds its size budget.
func (l *Ledger) compactSegments() (progressed bool, err error) {
	sources, hasPredecessor := l.planCompaction()
	if len(sources) == 0 {
		return false, nil
	}
	var w *rewriter
	for i := range sources {
		if i > 1 || i == 1 && !hasPredecessor {
			l.mu.Lock()
			mergeable := l.canMerge(&sources[0], &sources[i], int64(len(w.blocks)+len(w.block)))
			l.mu.Unlock()
			if !mergeable {
				sources = sources[:i]
				break
			}
		}
		if w, err = l.copySegment(w, &sources[i], nil, true); err != nil {
			l.quarantineIfCorrupt(&sources[i], err)
			return false, err
		}
	}
	replacement, content := w.finish()

	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	index := slices.IndexFunc(l.segments, func(s *segment) bool { return s.first == replacement.first })
	stale := index < 0 || l.fileGeneration != sources[0].fileGeneration
	unchanged := len(sources) == 1 && replacement.prunedCount == sources[0].prunedCount
	if !stale && unchanged {
		l.segments[index].hasPrunable, l.stateChanged = false, true
	}
	l.mu.Unlock()
	if stale || unchanged {
		return true, nil
	}
	err = l.replaceSegments(sources, replacement, content)
	return err == nil, err
}
