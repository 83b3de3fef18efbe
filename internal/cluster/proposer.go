package cluster

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// retryInterval keeps a failing operation from being retried in a busy loop.
const retryInterval = 5 * time.Millisecond

// availability is the part of healthMonitor that a request consults.
type availability interface {
	isUnavailable() bool
	findConsensusProblem() string
	describeTimeout() string
}

// callSubmitter is the part of proposer that commits the cluster's internal entries.
type callSubmitter interface {
	submitOnce(*call) outcome
}

// proposer queues proposals, groups them into batches, and commits each batch: through
// Raft on the leader, or by forwarding it on a follower.
type proposer struct {
	*localNode
	raft    raftNode
	machine *machine
	router  *router
	commits *commitTracker
	health  availability
	queue   *queue
}

// runBatchLoop commits one batch at a time while the queue collects the next. A commit
// needs the same number of syncs at any size, so throughput depends on the batch size.
func (p *proposer) runBatchLoop() {
	defer p.rejectQueuedCalls()
	connection := forwarder{localNode: p.localNode}
	defer connection.close()
	for p.ctx.Err() == nil {
		route := p.router.loadRoute()
		if route.leader == "" {
			sleep.For(route.ctx, p.options.ElectionTimeout)
			p.queue.dropCancelledCalls()
			continue
		}
		p.queue.waitForCall(route.ctx.Done())
		if route.ctx.Err() != nil {
			continue
		}
		next, startedAt := p.queue.popBatch(), time.Now()
		var result outcome
		if route.isLocal() {
			result = p.commitBatch(route.clock, &next)
		} else if next = next.rejectForwardedCalls(); len(next.calls) > 0 {
			result = connection.forwardBatch(route, &next)
		}
		if len(next.calls) == 0 {
			continue
		}
		p.commits.recordOutcome(result)
		next.completeCalls(result)
		if result.status != statusCommitted {
			sleep.For(route.ctx, retryInterval)
		} else if onCommit := p.options.Observer.OnCommit; onCommit != nil {
			onCommit(next.commandCount, !route.isLocal(), time.Since(startedAt))
		}
	}
}

func (p *proposer) rejectQueuedCalls() {
	for p.queue.countCalls() > 0 {
		next := p.queue.popBatch()
		next.completeCalls(outcome{status: statusNotApplied})
	}
}

// commitBatch timestamps a closed batch with clock, appends it to the Raft log and
// waits until it is applied.
func (p *proposer) commitBatch(clock *leaderClock, b *batch) outcome {
	if len(b.calls) == 0 {
		return outcome{}
	}
	const headerBytes = 32
	timestamp := clock.readTimestamp(p.options.Clock)
	data := appendEnvelopeHeader(make([]byte, 0, headerBytes+b.sizeBytes), clock.start.term, b.captureState)
	data = b.appendProposals(fsm.AppendEntryHeader(data, timestamp))

	future := p.raft.Apply(data, p.options.ProposalTimeout)
	err := awaitFuture(p.ctx, future)
	switch {
	case errors.Is(err, raft.ErrNotLeader),
		errors.Is(err, raft.ErrEnqueueTimeout),
		errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return outcome{status: statusNotApplied}
	case err != nil:
		return outcome{status: statusUnknown}
	}
	response, ok := future.Response().(applyResponse)
	switch {
	case response.isSkipped:
		return outcome{status: statusNotApplied}
	case !ok || len(response.results) != b.commandCount:
		return outcome{status: statusUnknown}
	}
	return outcome{
		status:      statusCommitted,
		index:       future.Index(),
		timestampMs: timestamp.ClusterMs,
		results:     response.results,
	}
}
