package ledger

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"
)

const maxFollowers = 16

// ErrTooManyFollowers is returned by UpdateFollower if maxFollowers archives are already tracked.
var ErrTooManyFollowers = fmt.Errorf("a node tracks at most %d followers; forget one first", maxFollowers)

// Status describes one node's ledger. Nodes exchange it as JSON, so the member names must not change.
type Status struct {
	// Records is the size of the Merkle tree, and Root is its root hash in base64.
	Records uint64 `json:"records"`
	Root    string `json:"root"`
	// OldestPosition and OldestAtMs are the position and calendar time of the oldest stored record.
	OldestPosition uint64 `json:"oldest_position"`
	OldestAtMs     int64  `json:"oldest_at_ms"`
	Bytes          int64  `json:"bytes"`
	// MaxBytes is the size budget. It is below Options.MaxBytes when free disk space is low.
	MaxBytes int64 `json:"max_bytes"`
	MaxAgeMs int64 `json:"max_age_ms"`
	// PrunedDenials counts the prunable records after OldestPosition that compaction has removed.
	PrunedDenials uint64 `json:"pruned_denials"`
	// Errors is the number of entries written to the error log.
	Errors uint64 `json:"errors"`
	// DroppedErrors counts the ERROR responses since Open that were counted but not logged.
	DroppedErrors uint64 `json:"dropped_errors"`
	// Gaps are the ranges within retention that still have to be fetched from peers.
	Gaps      []Range          `json:"gaps,omitzero"`
	Followers []FollowerStatus `json:"followers,omitzero"`
	// Warnings are messages for an operator.
	Warnings []string `json:"warnings,omitzero"`
}

func (s *Status) addWarning(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// Range is the half-open range of positions [From, To).
type Range struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// FollowerStatus is the progress of an archive that copies the ledger. It is unrelated to Raft followers.
type FollowerStatus struct {
	Name string `json:"name"`
	// Position is the first position that the archive has not stored.
	Position uint64 `json:"position"`
	SeenAtMs int64  `json:"seen_at_ms,omitzero"`
}

// followerProgress is the persisted progress of an archive that copies the ledger.
type followerProgress struct {
	// Position is the first position that the archive has not stored.
	Position uint64 `json:"position"`
	SeenAtMs int64  `json:"seen_at_ms"`
}

// UpdateFollower records that the archive name has stored all records before position, so that Status can warn
// before records that it still needs are pruned.
func (l *Ledger) UpdateFollower(name string, position uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, isKnown := l.state.Followers[name]; !isKnown && len(l.state.Followers) >= maxFollowers {
		return ErrTooManyFollowers
	}
	if l.state.Followers == nil {
		l.state.Followers = map[string]followerProgress{}
	}
	l.state.Followers[name] = followerProgress{Position: position, SeenAtMs: time.Now().UnixMilli()}
	l.stateChanged = true
	return nil
}

// RemoveFollower stops tracking the archive name.
func (l *Ledger) RemoveFollower(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.state.Followers, name)
	l.stateChanged = true
}

// Status returns the ledger's current size, retention, gaps and warnings.
func (l *Ledger) Status() Status {
	l.errorQueue.mu.Lock()
	droppedErrors := l.errorQueue.totalDropCount
	l.errorQueue.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	frontier := l.builder.computeEndFrontier()
	root := frontier.Root()
	status := Status{
		Records: frontier.End, Root: base64.StdEncoding.EncodeToString(root[:]), OldestPosition: frontier.End,
		Bytes: l.sumBytesFrom(0), MaxBytes: l.budgetBytes, MaxAgeMs: l.options.MaxAge.Milliseconds(),
		Errors: l.errorLog.writtenCount.Load(), DroppedErrors: droppedErrors,
	}
	if oldest := l.findSegmentOrPending(0); oldest != nil {
		status.OldestPosition, status.OldestAtMs = oldest.first, oldest.oldestMs
	}
	for _, missing := range l.listGaps() {
		status.Gaps = append(status.Gaps, Range{From: missing.from, To: missing.to})
		status.addWarning("the ledger is missing records %d to %d and is fetching them from peers",
			missing.from, missing.to-1)
	}
	if l.budgetBytes < l.options.MaxBytes && status.Bytes > l.budgetBytes/4*3 {
		status.addWarning("free disk space is low, so the ledger keeps only %d MiB", l.budgetBytes>>20)
	}
	l.addPruningStatus(&status)
	for _, name := range slices.Sorted(maps.Keys(l.state.Followers)) {
		f := l.state.Followers[name]
		status.Followers = append(
			status.Followers, FollowerStatus{Name: name, Position: f.Position, SeenAtMs: f.SeenAtMs},
		)
		if warning := l.describePruningRisk(f.Position); warning != "" {
			status.addWarning("the archive %q has not reached record %d, which %s", name, f.Position, warning)
		}
	}
	return status
}

// addPruningStatus sets status.PrunedDenials, and adds a warning while records younger than MaxAge are missing
// because of the size limit.
func (l *Ledger) addPruningStatus(status *Status) {
	for _, s := range l.segments {
		status.PrunedDenials += s.prunedCount
	}
	if status.PrunedDenials > 0 {
		status.addWarning(
			"the ledger reached its size limit of %d bytes (evidence.max_bytes), so %d denials and repeats "+
				"were pruned before evidence.max_age", l.budgetBytes, status.PrunedDenials)
	}
	if until := time.UnixMilli(l.state.SizePrunedUntilMs); time.Since(until) < l.options.MaxAge {
		status.addWarning(
			"the ledger reached its size limit of %d bytes (evidence.max_bytes), so all records up to %s "+
				"were pruned before evidence.max_age", l.budgetBytes, until.UTC().Format(time.RFC3339))
	}
}

// findSegmentOrPending is like findSegment, but includes the records that have not been flushed in a block
// yet.
func (l *Ledger) findSegmentOrPending(position uint64) *segment {
	if s := l.findSegment(position); s != nil || l.active == nil || l.builder.isEmpty() ||
		position >= l.builder.span.End {
		return s
	}
	s := l.builder.describeSegment(0)
	return &s
}

// describePruningRisk returns a warning if position has been pruned or has used half of the size or age limit.
// Otherwise it returns "".
func (l *Ledger) describePruningRisk(position uint64) string {
	switch s := l.findSegment(position); {
	case position < l.state.Floor:
		return "has been pruned"
	case s != nil && s.prunedCount > 0:
		return "is in a range whose denials and repeats have been pruned"
	case s == nil || !s.isFinalized || s.newestMs == 0:
		return ""
	case l.sumBytesFrom(position) > l.budgetBytes/2:
		return "will be pruned for size: it has used more than half of its retention"
	case time.Since(time.UnixMilli(s.newestMs)) > l.options.MaxAge/2:
		expiresAt := time.UnixMilli(s.newestMs).Add(l.options.MaxAge)
		return "will be pruned for age at " + expiresAt.UTC().Format(time.RFC3339)
	}
	return ""
}
