package store

import "time"

// Compaction blocks appends, and the time to delete an entry depends on its size and on
// the page cache. It therefore runs in steps and releases the write lock between them. A step
// is sized to take compactionStepDuration or, on a slow disk, as long as appendsPerStep appends.
const (
	compactionStepDuration = 4 * time.Millisecond
	appendsPerStep         = 3
	minStepEntries         = 8
	maxStepEntries         = 256
)

// DeleteRange implements raft.LogStore. Raft deletes only a prefix or a suffix.
func (l *Log) DeleteRange(from, to uint64) error {
	for done, stepEntries := false, uint64(minStepEntries); ; time.Sleep(compactionStepDuration) {
		// The bounds are read under the lock, because a compaction can run concurrently
		// with a snapshot installation and the appends after it.
		err := l.runWrite(func() error {
			switch done = true; {
			case l.firstIndex == 0 || to < l.firstIndex:
				return nil
			case to >= l.lastIndex:
				return l.truncateSuffix(max(from, l.firstIndex))
			}
			select {
			case <-l.stopping:
				return nil
			default:
			}
			lastDeleted := min(to, l.firstIndex+stepEntries-1)
			done = lastDeleted == to
			startedAt := time.Now()
			err := l.truncatePrefix(lastDeleted)
			targetDuration := max(compactionStepDuration, appendsPerStep*l.lastAppendDuration)
			stepEntries = computeStepEntries(stepEntries, time.Since(startedAt), targetDuration)
			return err
		})
		if err != nil || done {
			return err
		}
	}
}

// computeStepEntries scales entryCount to targetDuration. It at most doubles the count,
// because the next entries may be much larger.
func computeStepEntries(entryCount uint64, elapsed, targetDuration time.Duration) uint64 {
	scaledCount := entryCount * uint64(targetDuration) / uint64(max(1, elapsed))
	return min(max(scaledCount, minStepEntries), 2*entryCount, maxStepEntries)
}

func (l *Log) truncateSuffix(from uint64) error {
	l.setBounds(l.firstIndex, min(l.lastIndex, from-1))
	// The tail is written first: after a crash, the log may end after it but not before it.
	if err := l.db.StoreLog(logTail{l.lastIndex, l.anchor}.encodeRow()); err != nil {
		return err
	}
	return l.db.DeleteRange(firstRowKey(from), tailKey-1)
}

func (l *Log) truncatePrefix(lastDeleted uint64) error {
	l.setBounds(lastDeleted+1, l.lastIndex)
	return l.db.DeleteRange(0, lastRowKey(lastDeleted))
}
