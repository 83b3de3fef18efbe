package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// batchCommitter is the part of proposer that commits a batch without queueing it.
type batchCommitter interface {
	commitBatch(*leaderClock, *batch) outcome
}

// membershipTasks is the part of membership that a leader runs without a request.
type membershipTasks interface {
	promoteReadyMembers(context.Context)
	raiseLevel(context.Context)
	prepareLevelRaise(context.Context) []fsm.Proposal
}

// leadership tracks Raft's leader. When this node is elected, it initializes the term
// and runs the leader's periodic tasks.
type leadership struct {
	*localNode
	raft       raftNode
	machine    *machine
	router     *router
	clock      *clusterClock
	peers      *peerClient
	proposer   batchCommitter
	membership membershipTasks
}

// watchLeader replaces the route whenever Raft's leader or term changes.
func (l *leadership) watchLeader() {
	observations := make(chan raft.Observation, 1)
	l.raft.RegisterObserver(raft.NewObserver(observations, false, func(observation *raft.Observation) bool {
		_, isLeaderChange := observation.Data.(raft.LeaderObservation)
		return isLeaderChange
	}))
	// Raft emits no observation when the same leader wins a new term.
	pollTicker := time.NewTicker(l.options.ElectionTimeout / 4)
	defer pollTicker.Stop()
	initialized := make(chan *route)
	var leader raft.ServerID
	var term uint64
	for {
		if _, currentLeader := l.raft.LeaderWithID(); currentLeader != leader || l.raft.CurrentTerm() != term {
			leader, term = currentLeader, l.raft.CurrentTerm()
			if leader == l.id {
				l.machine.leaderTerm.Store(term)
				pending := l.router.replaceRoute(&route{term: term})
				l.workers.Go(func() { l.initializeTerm(pending.ctx, pending.term, initialized) })
			} else {
				l.router.replaceRoute(&route{leader: leader, term: term})
			}
		}
		select {
		case <-observations:
		case <-pollTicker.C:
		case local := <-initialized:
			if local.term == term && leader == l.id {
				l.router.replaceRoute(local)
				l.workers.Go(func() { l.runPeriodicTasks(local) })
			}
		case <-l.ctx.Done():
			return
		}
	}
}

// initializeTerm applies every entry that earlier leaders committed, starts the leader
// clock, and sends the new route on initialized. It retries until ctx is cancelled.
func (l *leadership) initializeTerm(ctx context.Context, term uint64, initialized chan<- *route) {
	var lastBarrier raft.Future
	appendBarrier := func() raft.Future {
		lastBarrier = l.raft.Barrier(l.options.ProposalTimeout)
		return lastBarrier
	}
	for ; l.awaitBarrier(ctx, appendBarrier); sleep.For(ctx, retryInterval) {
		if clock, ok := l.startLeaderClock(ctx, term); ok && l.commitBootstrapConfig(ctx, clock) {
			barrierIndex := lastBarrier.(raft.IndexFuture).Index()
			select {
			case initialized <- &route{leader: l.id, term: term, clock: clock, barrierIndex: barrierIndex}:
			case <-ctx.Done():
			}
			return
		}
	}
}

// awaitBarrier retries appendBarrier, and reports whether it succeeded before ctx was cancelled.
func (l *leadership) awaitBarrier(ctx context.Context, appendBarrier func() raft.Future) bool {
	for startedAt := time.Now(); ctx.Err() == nil; sleep.For(ctx, retryInterval) {
		err := awaitFuture(ctx, appendBarrier())
		if err == nil {
			return true
		}
		// A leadership transfer that was interrupted in an earlier term can leave Raft
		// rejecting all writes (hashicorp/raft#696). An active transfer ends sooner.
		if errors.Is(err, raft.ErrLeadershipTransferInProgress) && time.Since(startedAt) > 3*l.options.ElectionTimeout {
			l.fail(fmt.Errorf("%w: %w", ErrRestart, err))
			return false
		}
	}
	return false
}

// startLeaderClock returns the clock for term. It fails unless a quorum reports its time.
func (l *leadership) startLeaderClock(ctx context.Context, term uint64) (*leaderClock, bool) {
	estimates, quorumSize := l.fetchTimeEstimates(ctx)
	if len(estimates) < quorumSize {
		return nil, false
	}
	summary, _ := l.machine.readSummary()
	now := summary.Timestamp
	if now.ClusterMs == 0 {
		now.ClusterMs = max(1, l.options.Clock.WallMs())
	} else {
		now.ClusterMs = computeStartTimeMs(estimates, quorumSize, now.ClusterMs, l.clock.anchor.Load().term)
	}
	start := clockReading{term: term, clusterMs: now.ClusterMs, monotonic: l.options.Clock.Monotonic()}
	clock := &leaderClock{start: start}
	clock.calendarOffsetMs.Store(computeCalendarOffsetMs(estimates, quorumSize, now))
	return clock, true
}

// fetchTimeEstimates returns the voters' estimates, each advanced by the time since its receipt.
func (l *leadership) fetchTimeEstimates(ctx context.Context) (estimates []timeEstimate, quorumSize int) {
	voters := l.raft.listVoters()
	quorumSize = computeQuorumSize(voters)
	for _, report := range l.peers.fetchMemberReports(ctx, voters, reportRequest{}, quorumSize) {
		elapsedMs := (l.options.Clock.Monotonic() - report.receivedAt).Milliseconds()
		report.Time.ClusterMs += elapsedMs
		report.Time.WallMs += elapsedMs
		estimates = append(estimates, report.Time)
	}
	return estimates, quorumSize
}

// commitBootstrapConfig replicates the policy keys and tokens before the first leader
// serves requests. Nodes that used their local keys could disagree on a policy's validity.
func (l *leadership) commitBootstrapConfig(ctx context.Context, clock *leaderClock) bool {
	if len(l.machine.loadView().PolicyKeys) > 0 {
		return true
	}
	change := fsm.Change{Kind: fsm.Bootstrap, PolicyKeys: l.options.PolicyKeys, Tokens: l.options.Tokens.All}
	// A new cluster serves its first request at the highest level that its members support.
	proposals := append([]fsm.Proposal{newInternalProposal(&change)}, l.membership.prepareLevelRaise(ctx)...)
	var first batch
	first.addCall(newCall(proposals...))
	return l.proposer.commitBatch(clock, &first).status == statusCommitted
}

// runPeriodicTasks promotes members, raises the level and corrects calendar time until
// the local route is replaced.
func (l *leadership) runPeriodicTasks(local *route) {
	const taskInterval, calendarUpdateInterval = 200 * time.Millisecond, 5 * time.Second
	l.options.Logger.Info("this node is the leader", "term", local.term)
	for calendarUpdatedAt := time.Now(); local.ctx.Err() == nil; sleep.For(local.ctx, taskInterval) {
		l.membership.promoteReadyMembers(local.ctx)
		l.membership.raiseLevel(local.ctx)
		if time.Since(calendarUpdatedAt) > calendarUpdateInterval {
			calendarUpdatedAt = time.Now()
			estimates, quorumSize := l.fetchTimeEstimates(local.ctx)
			now := local.clock.readTimestamp(l.options.Clock)
			local.clock.calendarOffsetMs.Store(computeCalendarOffsetMs(estimates, quorumSize, now))
		}
	}
}
