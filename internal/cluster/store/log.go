package store

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// unmapInterval is the minimum time between calls of unmapPages. bbolt keeps every page that it
// has accessed mapped, so the log, which is several times the size of the state, would stay resident.
const unmapInterval = 250 * time.Millisecond

// Log implements raft.LogStore on bbolt. Every write is synced.
type Log struct {
	db              raft.LogStore
	path            string
	onFailure       func(error)
	updateAnchor    func([]*raft.Log) (Anchor, bool)
	shouldSyncAsync func([]*raft.Log) bool
	stopping        <-chan struct{}

	// writeMu is held for each transaction. writeStartedAt is the start time of the current one.
	writeMu        sync.Mutex
	writeStartedAt atomic.Pointer[time.Time]
	pending        atomic.Pointer[pendingWrite]
	// writeErr is the error of the first failed write. No write is attempted after it.
	writeErr   error
	unmappedAt time.Time
	// lastAppendDuration sizes the steps of a compaction.
	lastAppendDuration time.Duration

	mu sync.Mutex
	// firstIndex and lastIndex are both zero in an empty log.
	firstIndex, lastIndex uint64
	anchor                Anchor
}

func newLog(db raft.LogStore, contents databaseContents, options Options) *Log {
	return &Log{
		db:              db,
		path:            filepath.Join(options.Directory, logFile),
		onFailure:       options.OnFailure,
		updateAnchor:    options.UpdateAnchor,
		shouldSyncAsync: options.ShouldSyncAsync,
		stopping:        options.Stopping,
		firstIndex:      contents.firstIndex,
		lastIndex:       contents.lastIndex,
		anchor:          contents.anchor,
	}
}

// Anchor returns the anchor that was last stored.
func (l *Log) Anchor() Anchor {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.anchor
}

// PendingWriteDuration returns the elapsed time of the write in progress, or zero.
func (l *Log) PendingWriteDuration() time.Duration {
	if since := l.writeStartedAt.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// IsMonotonic makes Raft clear the log when it installs a snapshot. Entries left
// below the snapshot could be ones that were never committed.
func (l *Log) IsMonotonic() bool { return true }

func (l *Log) readBounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.firstIndex, l.lastIndex
}

func (l *Log) setBounds(first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first > last {
		first, last = 0, 0
	}
	l.firstIndex, l.lastIndex = first, last
}

// FirstIndex implements raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	first, _ := l.readBounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	_, last := l.readBounds()
	return last, nil
}

func (l *Log) isInBounds(index uint64) bool {
	first, last := l.readBounds()
	return index > 0 && first <= index && index <= last
}

// HasEntry reports whether the log has an entry of that index and term.
func (l *Log) HasEntry(index, term uint64) bool {
	var entry raft.Log
	return l.GetLog(index, &entry) == nil && entry.Term == term
}

// GetLog implements raft.LogStore.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	if !l.isInBounds(index) {
		return raft.ErrLogNotFound
	}
	if err := l.AwaitSynced(index); err != nil {
		return err
	}
	err := runRecoveringPanics(func() error { return readEntry(l.db, index, entry) })
	if err == nil {
		return nil
	}
	if !l.isInBounds(index) {
		return raft.ErrLogNotFound // The entry was deleted concurrently.
	}
	err = newReadError(fmt.Sprintf("log entry %d", index), err)
	l.onFailure(err)
	return err
}

// StoreLog implements raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. Entries that Options.ShouldSyncAsync selects are
// synced after it returns, and before any later write begins.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	anchor, anchorChanged := l.updateAnchor(entries)
	first, last := entries[0].Index, entries[len(entries)-1].Index
	writeRows := func() error {
		defer func(startedAt time.Time) { l.lastAppendDuration = time.Since(startedAt) }(time.Now())
		var rows []*raft.Log
		for _, entry := range entries {
			rows = appendRows(rows, entry)
		}
		return l.db.StoreLogs(append(rows, logTail{last, l.anchor}.encodeRow()))
	}
	l.writeMu.Lock()
	pending := &pendingWrite{firstIndex: first, done: make(chan struct{})}
	l.pending.CompareAndSwap(nil, pending)
	l.mu.Lock()
	l.firstIndex, l.lastIndex = cmp.Or(l.firstIndex, first), last
	if anchorChanged {
		l.anchor = anchor
	}
	l.mu.Unlock()
	commitWrite := func() error {
		defer l.writeMu.Unlock()
		defer close(pending.done)
		if pending.err = l.runWriteLocked(writeRows); pending.err == nil {
			l.pending.Store(nil)
		}
		return pending.err
	}
	if l.shouldSyncAsync(entries) {
		go commitWrite() //nolint:errcheck // AwaitSynced and Options.OnFailure report it.
		return nil
	}
	return commitWrite()
}

// pendingWrite is an append that is not synced yet. A failed append stays pending.
type pendingWrite struct {
	firstIndex uint64
	done       chan struct{}
	err        error
}

// ClampToSynced returns the lower of index and the last synced index.
func (l *Log) ClampToSynced(index uint64) uint64 {
	if pending := l.pending.Load(); pending != nil {
		return min(index, pending.firstIndex-1)
	}
	return index
}

// AwaitSynced blocks until the stored entry at index is synced.
func (l *Log) AwaitSynced(index uint64) error {
	if pending := l.pending.Load(); pending != nil && index >= pending.firstIndex {
		<-pending.done
		return pending.err
	}
	return nil
}

// runWrite runs transaction under writeMu. Only a holder of writeMu changes the bounds
// and the anchor, so transaction may read them without mu.
func (l *Log) runWrite(transaction func() error) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.runWriteLocked(transaction)
}

func (l *Log) runWriteLocked(transaction func() error) error {
	if l.writeErr != nil {
		return l.writeErr
	}
	now := time.Now()
	l.writeStartedAt.Store(&now)
	defer l.writeStartedAt.Store(nil)
	if err := runRecoveringPanics(transaction); err != nil {
		l.writeErr = fmt.Errorf("cannot write %s: %w", logFile, err)
		l.onFailure(l.writeErr)
	}
	// Only a write can remap the file, and writeMu is held.
	if now.Sub(l.unmappedAt) >= unmapInterval {
		l.unmappedAt = now
		unmapPages(l.path)
	}
	return l.writeErr
}
