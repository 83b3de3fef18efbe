package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	// probeInterval is how often an idle node commits an empty entry. These entries
	// drive expiry in the state machine, and verify that the node can commit.
	probeInterval = time.Second
	// A node that applies a committed entry within maxApplyLag is ready for readinessTTL.
	maxApplyLag  = time.Second
	readinessTTL = 3 * time.Second

	reasonCatchingUp = "this node is catching up with the leader"
)

// healthMonitor determines whether the node is ready, and explains why it is not.
type healthMonitor struct {
	*localNode
	raft      raftNode
	machine   *machine
	router    *router
	commits   *commitTracker
	removal   interface{ isRemoved() bool }
	bootstrap interface{ describeProgress() string }

	// caughtUpAt is the observedAt of the latest commit that was applied within maxApplyLag.
	caughtUpAt     atomic.Pointer[time.Time]
	isShuttingDown atomic.Bool
}

// runProbeLoop commits an empty entry when the node is idle or failing, and updates caughtUpAt.
func (h *healthMonitor) runProbeLoop(proposer callSubmitter) {
	const checkInterval = 20 * time.Millisecond
	var target *commitInfo
	for sleep.For(h.ctx, checkInterval) {
		last := h.commits.lastCommit.Load()
		isIdle := last == nil || time.Since(last.observedAt) > probeInterval
		if h.router.loadRoute().leader != "" && (isIdle || h.commits.measureOutage() > 0) {
			if proposer.submitOnce(newCall()).status != statusCommitted {
				h.commits.recordFailure()
			}
			last = h.commits.lastCommit.Load()
		}
		if target == nil || time.Since(target.observedAt) > maxApplyLag {
			target = last
		}
		if target != nil && h.machine.appliedIndex.Load() >= target.index {
			h.caughtUpAt.Store(&target.observedAt)
			target = last
		}
	}
}

// isUnavailable reports whether a request should fail immediately instead of waiting for its deadline.
func (h *healthMonitor) isUnavailable() bool {
	return h.commits.measureOutage() > h.options.ProposalTimeout || h.isDiskStalled()
}

// findNotReadyReason implements Node.NotReadyReason.
func (h *healthMonitor) findNotReadyReason() string {
	if h.isShuttingDown.Load() {
		return errClosed.Error()
	}
	if err := h.options.Ledger.Err(); err != nil {
		return err.Error()
	}
	return h.findConsensusProblem()
}

// findConsensusProblem returns the reason why the node cannot commit and apply entries, or "".
func (h *healthMonitor) findConsensusProblem() string {
	caughtUpAt, outage := h.caughtUpAt.Load(), h.commits.measureOutage()
	switch {
	case h.ctx.Err() != nil:
		return context.Cause(h.ctx).Error()
	case h.isDiskStalled():
		duration := h.store.Log.PendingWriteDuration().Round(time.Millisecond)
		return fmt.Sprintf("a write to this node's disk has hung for %v", duration)
	case (caughtUpAt == nil || outage > 0) && h.removal.isRemoved():
		return describeRemoval(h.options.Name)
	case caughtUpAt == nil && outage > 0, outage > 2*h.options.ElectionTimeout:
		return h.describeMissingQuorum()
	case caughtUpAt == nil || time.Since(*caughtUpAt) > readinessTTL:
		return reasonCatchingUp
	}
	return ""
}

// describeMissingQuorum returns the most likely reason why this node's batches are not committed.
func (h *healthMonitor) describeMissingQuorum() string {
	switch leader := h.router.loadRoute().leader; {
	case len(h.raft.listMembers()) == 0:
		return h.bootstrap.describeProgress()
	case !h.raft.isMember(h.id):
		return "this node is not a member of the cluster"
	case leader == "":
		return "there is no leader: this node cannot reach a majority of the cluster"
	default:
		return fmt.Sprintf("the leader, %s, is not committing this node's requests", parseNodeName(leader))
	}
}

// describeTimeout returns the reason to report for a request that reached its deadline.
func (h *healthMonitor) describeTimeout() string {
	if problem := h.findConsensusProblem(); problem != "" {
		return problem
	}
	return fmt.Sprintf("no majority of the cluster responded within %v", h.options.ProposalTimeout)
}
