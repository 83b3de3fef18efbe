package cluster

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
)

// calendarToleranceMs is the largest difference between wall clocks that counts as agreement.
const calendarToleranceMs = 500

// clockReading pairs a cluster time with the local monotonic time at which it was observed.
type clockReading struct {
	term      uint64
	clusterMs int64
	monotonic time.Duration
}

// extrapolateMs returns clusterMs plus the monotonic time that has elapsed since the reading.
func (r *clockReading) extrapolateMs(source Clock) int64 {
	return r.clusterMs + (source.Monotonic() - r.monotonic).Milliseconds()
}

// leaderClock timestamps the entries of one term on the leader.
type leaderClock struct {
	start            clockReading
	calendarOffsetMs atomic.Int64
}

func (c *leaderClock) readTimestamp(source Clock) fsm.Timestamp {
	return fsm.Timestamp{ClusterMs: c.start.extrapolateMs(source), CalendarOffsetMs: c.calendarOffsetMs.Load()}
}

// clusterClock estimates cluster time on any node, from the last entry stored.
type clusterClock struct {
	source Clock
	// anchor is the timestamp of the last entry stored. Applying an entry does not update it.
	anchor atomic.Pointer[clockReading]
}

// restoreAnchor loads the stored anchor after a restart, advanced by the elapsed wall time.
func (c *clusterClock) restoreAnchor(stored store.Anchor) {
	clusterMs := stored.ClusterMs + max(0, c.source.WallMs()-stored.WallMs)
	c.anchor.Store(&clockReading{term: stored.Term, clusterMs: clusterMs, monotonic: c.source.Monotonic()})
}

// updateAnchor sets the anchor to the timestamp of the last valid entry. It skips an entry
// of the anchor's term that a later leader replicates: that timestamp predates the outage
// between the two terms, whereas the anchor has kept advancing.
func (c *clusterClock) updateAnchor(entries []*raft.Log, currentTerm uint64) (store.Anchor, bool) {
	for _, log := range slices.Backward(entries) {
		command, ok := decodeEnvelope(log)
		if !ok || command.term < currentTerm && command.term == c.anchor.Load().term {
			continue
		}
		if timestamp, err := fsm.ReadEntryTimestamp(command.entry); err == nil {
			term, clusterMs := command.term, timestamp.ClusterMs
			c.anchor.Store(&clockReading{term: term, clusterMs: clusterMs, monotonic: c.source.Monotonic()})
			return store.Anchor{Term: term, ClusterMs: clusterMs, WallMs: c.source.WallMs()}, true
		}
	}
	return store.Anchor{}, false
}

// timeEstimate is one node's estimate of cluster time, and its wall time.
type timeEstimate struct {
	// Term is the term of the anchor that ClusterMs is based on, or zero if there is none.
	Term      uint64 `json:"term"`
	ClusterMs int64  `json:"cluster_ms"`
	WallMs    int64  `json:"wall_ms"`
}

func (c *clusterClock) estimateTime() timeEstimate {
	anchor := c.anchor.Load()
	return timeEstimate{Term: anchor.term, ClusterMs: anchor.extrapolateMs(c.source), WallMs: c.source.WallMs()}
}

func (c *clusterClock) estimateClusterMs() int64 { return c.anchor.Load().extrapolateMs(c.source) }

// computeStartTimeMs returns the initial time of a new leader's clock: the latest time that
// a quorum of estimates has reached, and at least lastTimestampMs. Every quorum includes a
// node that stored that timestamp. Estimates from before lastTerm are ignored, because
// cluster time may have been set lower since their term.
func computeStartTimeMs(estimates []timeEstimate, quorumSize int, lastTimestampMs int64, lastTerm uint64) int64 {
	var validTimesMs []int64
	for _, estimate := range estimates {
		if lastTerm > 0 && estimate.Term >= lastTerm {
			validTimesMs = append(validTimesMs, estimate.ClusterMs)
		}
	}
	if len(validTimesMs) < quorumSize {
		return lastTimestampMs
	}
	slices.Sort(validTimesMs)
	return max(lastTimestampMs, validTimesMs[len(validTimesMs)-quorumSize])
}

// computeCalendarOffsetMs returns the offset from cluster time to the wall time on which a
// quorum agrees. It returns now.CalendarOffsetMs if no quorum agrees, or if that offset is
// already within calendarToleranceMs.
func computeCalendarOffsetMs(estimates []timeEstimate, quorumSize int, now fsm.Timestamp) int64 {
	var offsetsMs []int64
	for _, estimate := range estimates {
		offsetsMs = append(offsetsMs, estimate.WallMs-now.ClusterMs)
	}
	slices.Sort(offsetsMs)
	for ; len(offsetsMs) >= quorumSize; offsetsMs = offsetsMs[1:] {
		if offsetsMs[quorumSize-1]-offsetsMs[0] > calendarToleranceMs {
			continue
		}
		medianMs := offsetsMs[quorumSize/2]
		if max(medianMs-now.CalendarOffsetMs, now.CalendarOffsetMs-medianMs) > calendarToleranceMs {
			return medianMs
		}
		break
	}
	return now.CalendarOffsetMs
}
