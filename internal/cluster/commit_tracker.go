package cluster

import (
	"sync/atomic"
	"time"
)

// commitTracker records the outcomes of this node's batches.
type commitTracker struct {
	lastCommit atomic.Pointer[commitInfo]
	// failingSince is the time of the first failure after the last commit, or nil.
	failingSince atomic.Pointer[time.Time]
}

// commitInfo describes a committed entry.
type commitInfo struct {
	index       uint64
	timestampMs int64
	// observedAt is the local time at which this node learned of the commit.
	observedAt time.Time
}

func (t *commitTracker) recordOutcome(result outcome) {
	if result.status != statusCommitted {
		t.recordFailure()
		return
	}
	t.lastCommit.Store(&commitInfo{result.index, result.timestampMs, time.Now()})
	t.failingSince.Store(nil)
}

func (t *commitTracker) recordFailure() {
	now := time.Now()
	t.failingSince.CompareAndSwap(nil, &now)
}

// measureOutage returns the time since batches started failing, or zero if they succeed.
func (t *commitTracker) measureOutage() time.Duration {
	if since := t.failingSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// convertToClusterMs returns a lower bound for the cluster time at localTime. At worst, a
// proposal with that deadline expires early, and is retried using the newer commit's timestamp.
func (t *commitTracker) convertToClusterMs(localTime time.Time) int64 {
	if last := t.lastCommit.Load(); last != nil {
		return last.timestampMs + localTime.Sub(last.observedAt).Milliseconds()
	}
	return 0
}
