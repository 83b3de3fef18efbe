package ledger

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/disk"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	maintenanceInterval = 500 * time.Millisecond
	// deletionDelay is the pause after deleting maxSegmentBytes, so that no file system journal commit has to
	// free many blocks.
	deletionDelay = 20 * time.Millisecond
	// maxSegmentAge forces segment rotation, so that age-based pruning also works under low traffic.
	maxSegmentAge = time.Hour

	// The size budget is reduced to keep 10% of the file system or maxReserveBytes free, whichever is smaller,
	// but never below minBudgetBytes.
	maxReserveBytes = 4 << 30
	minBudgetBytes  = 64 << 20
	// fileOverheadBytes is added to the size of each file, which also limits the number of files.
	fileOverheadBytes = 16 << 10
	// minStartupFreeBytes is the free space that Open tries to reach before the node writes its Raft log.
	minStartupFreeBytes = 256 << 20
)

// runMaintenance flushes the current block, rotates an old active segment, and prunes until nothing is left to
// do.
func (l *Ledger) runMaintenance() error {
	for {
		l.mu.Lock()
		tooOld := time.Since(l.activeSince) > min(maxSegmentAge, l.options.MaxAge/8)
		if tooOld || l.active == nil && l.writer.hasCapacity() {
			l.rotateSegment()
		} else {
			l.flushAndRotate()
		}
		isStarted := l.isStarted
		l.mu.Unlock()
		if !isStarted {
			return nil
		}
		progressed, err := l.pruneStep(min(time.Now().UnixMilli(), l.calendarMs.Load()))
		if !progressed || l.ctx.Err() != nil {
			return err
		}
	}
}

// freeSpaceAtStart prunes by size while the disk is too full for the node to start, and saves the state. It
// does not prune by age, because cluster time is not known yet.
func (l *Ledger) freeSpaceAtStart() error {
	for progressed := true; ; {
		freeBytes, _, err := getDiskSpace(l.options.Directory)
		if err != nil {
			return err
		}
		if err = l.saveState(); !progressed || err == nil && freeBytes >= minStartupFreeBytes {
			return err
		}
		errorLogErr := l.errorLog.pruneFiles(time.Time{})
		progressed, err = l.pruneStep(0)
		if err = errors.Join(err, errorLogErr); err != nil {
			l.options.Logger.Warn("pruning the ledger at start failed", "error", err)
		}
	}
}

// SetCalendarTime sets the cluster's calendar time. Age-based pruning uses the earlier of that time and the
// wall clock, so that one wrong clock cannot delete records.
func (l *Ledger) SetCalendarTime(ms int64) { l.calendarMs.Store(ms) }

// pruneStep performs one bounded step of compaction and deletion, and reports whether more work may remain.
func (l *Ledger) pruneStep(nowMs int64) (progressed bool, err error) {
	if l.options.DisablePruning {
		return false, nil
	}
	freeBytes, totalBytes, err := getDiskSpace(l.options.Directory)
	if err != nil {
		return false, err
	}
	l.mu.Lock()
	l.updateBudget(freeBytes, totalBytes)
	l.mu.Unlock()
	compacted, compactionErr := l.compactSegments()

	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	expired := l.expireFiles(nowMs)
	changed := l.stateChanged
	l.stateChanged = false
	l.mu.Unlock()
	// Delete first, because the state cannot be saved on a full disk. A crash between the two steps leaves a
	// gap, which peers fill or report as pruned.
	err = errors.Join(compactionErr, l.deleteObsoleteFiles())
	if changed {
		if saveErr := l.saveState(); saveErr != nil {
			l.mu.Lock()
			l.stateChanged = true
			l.mu.Unlock()
			err = errors.Join(err, saveErr)
		}
	}
	return compacted || expired, err
}

// deleteObsoleteFiles deletes l.obsoleteFiles, and keeps each path that it cannot delete for the next call.
// The caller must hold l.filesMu.
func (l *Ledger) deleteObsoleteFiles() (firstErr error) {
	l.mu.Lock()
	paths := slices.Sorted(maps.Keys(l.obsoleteFiles))
	l.mu.Unlock()
	if len(paths) == 0 {
		return nil
	}
	// A merged segment must be durable under its name before its sources are deleted.
	if err := disk.SyncDirectory(l.options.Directory); err != nil {
		return err
	}
	for _, path := range paths {
		var size int64
		if info, err := os.Lstat(path); err == nil {
			size = info.Size()
		}
		if err := removeFile(path); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		l.mu.Lock()
		delete(l.obsoleteFiles, path)
		l.mu.Unlock()
		sleep.For(l.ctx, deletionDelay*time.Duration(min(size, maxSegmentBytes))/maxSegmentBytes)
	}
	return firstErr
}

func (l *Ledger) updateBudget(freeBytes, totalBytes int64) {
	availableBytes := l.sumBytesFrom(0) + freeBytes - min(totalBytes/10, maxReserveBytes)
	l.budgetBytes = min(l.options.MaxBytes, max(availableBytes, minBudgetBytes))
}

// sumBytesFrom returns the total size of the segments that end after position.
func (l *Ledger) sumBytesFrom(position uint64) (total int64) {
	for _, s := range l.segments {
		if s.end > position {
			total += s.bodyBytes + fileOverheadBytes
		}
	}
	return total
}

// findOldestSegmentTime returns newestMs of the oldest segment that has a timestamp. Segments written before
// the cluster clock was initialized expire together with that segment.
func (l *Ledger) findOldestSegmentTime() int64 {
	for _, s := range l.segments {
		if s.newestMs != 0 {
			return s.newestMs
		}
	}
	return math.MaxInt64
}

// expireFiles moves a bounded number of files that exceed the retention limits to l.obsoleteFiles, and reports
// whether any of them was a segment. The caller must hold l.mu.
func (l *Ledger) expireFiles(nowMs int64) (expired bool) {
	const maxFiles = 16
	// A segment is deleted for size only if nothing is left to compact. A segment that a failing writer has
	// not finalized does not count as compactable, because the writer may need the space.
	index := l.findCompactable()
	canCompact := index >= 0 && (l.segments[index].isFinalized || l.writer.err() == nil)
	usedBytes, cutoffMs := l.sumBytesFrom(0), nowMs-l.options.MaxAge.Milliseconds()
	for count := 0; count < maxFiles && len(l.segments) > 0 && l.segments[0].isFinalized; count++ {
		s := l.segments[0]
		if s.end > l.state.Floor && l.findOldestSegmentTime() >= cutoffMs {
			if canCompact || usedBytes <= l.budgetBytes {
				break
			}
			l.state.SizePrunedUntilMs = max(l.state.SizePrunedUntilMs, s.newestMs)
		}
		usedBytes -= s.bodyBytes + fileOverheadBytes
		l.segments, l.obsoleteFiles[l.segmentPath(s.first)] = l.segments[1:], s.first
		l.state.Floor, l.stateChanged, expired = max(l.state.Floor, s.end), true, true
	}
	if expired {
		l.refreshGapState()
	}
	gaps := l.listGaps()
	l.quarantined = slices.DeleteFunc(l.quarantined, func(first uint64) bool {
		// Gaps are unknown until the ledger has started.
		needed := !l.isStarted || slices.ContainsFunc(gaps, gap{from: first, to: first + 1}.overlaps)
		if !needed {
			l.obsoleteFiles[l.segmentPath(first)+quarantineSuffix] = first
		}
		return !needed
	})
	return expired
}
