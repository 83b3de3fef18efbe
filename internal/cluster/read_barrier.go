package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	// readBarrierLevel is the cluster level from which every leader serves pathRevision.
	readBarrierLevel = 2
	// applyPollInterval is short because committed entries are normally applied already.
	applyPollInterval = 200 * time.Microsecond
)

var errLeadershipUnconfirmed = errors.New("no quorum of voters confirmed the leader's term")

// proposalSubmitter is the part of proposer that readBarrier uses below readBarrierLevel.
type proposalSubmitter interface {
	submitProposal(deadline time.Time, buildProposal func(*fsm.View) fsm.Proposal) (SubmitResult, error)
}

// readBarrier implements linearizable reads with Raft's ReadIndex protocol. It has at most
// one request to the leader, and one heartbeat per voter, in flight for any number of readers.
type readBarrier struct {
	*localNode
	raft      raftNode
	machine   *machine
	router    *router
	peers     *peerClient
	transport raft.Transport
	health    availability
	proposer  proposalSubmitter

	// fetches is shared by this node's readers. On the leader, confirmations is shared by all nodes.
	fetches, confirmations sharedCall[uint64]

	mu sync.Mutex
	// heartbeats return each voter's term.
	heartbeats map[raft.ServerID]*sharedCall[uint64]
}

type revisionResponse struct {
	Revision uint64 `json:"revision"`
	Error    string `json:"error,omitzero"`
}

// fetchLatestView implements Node.FetchLatestView.
func (b *readBarrier) fetchLatestView() (*fsm.View, error) {
	ctx, cancel := context.WithDeadline(b.ctx, b.newDeadline())
	defer cancel()
	for !b.health.isUnavailable() {
		if revision, err := b.fetches.awaitResult(ctx, b.fetchRevision); err == nil {
			return b.awaitRevision(ctx, revision)
		}
		if !sleep.For(ctx, retryInterval) {
			break
		}
	}
	return nil, &UnavailableError{Reason: b.health.describeTimeout()}
}

func (b *readBarrier) awaitRevision(ctx context.Context, revision uint64) (*fsm.View, error) {
	for {
		published := b.machine.published.Load()
		if published.view.Revision >= revision {
			return published.view, nil
		}
		select {
		case <-published.replaced:
		case <-ctx.Done():
			return nil, &UnavailableError{Reason: reasonStaleView}
		}
	}
}

// fetchRevision makes one attempt to get the Revision of the latest View.
func (b *readBarrier) fetchRevision() (uint64, error) {
	route := b.router.loadRoute()
	ctx, cancel := context.WithTimeout(route.ctx, b.options.ProposalTimeout)
	defer cancel()
	switch {
	case route.leader == "":
		return 0, raft.ErrNotLeader
	case route.isLocal():
		return b.confirmations.awaitResult(ctx, b.confirmRevision)
	case b.machine.loadView().Level < readBarrierLevel:
		return b.fetchRevisionThroughLog()
	}
	response, err := callPeer[revisionResponse](ctx, b.peers, parseNodeName(route.leader), pathRevision, struct{}{})
	if err == nil && response.Error != "" {
		err = errors.New(response.Error)
	}
	return response.Revision, err
}

func (b *readBarrier) fetchRevisionThroughLog() (revision uint64, err error) {
	_, err = b.proposer.submitProposal(b.newDeadline(), func(view *fsm.View) fsm.Proposal {
		revision = view.Revision
		return newSyncProposal(view)
	})
	return revision, err
}

// handleRevision serves pathRevision.
func (b *readBarrier) handleRevision(ctx context.Context, _ struct{}) revisionResponse {
	revision, err := b.confirmations.awaitResult(ctx, b.confirmRevision)
	if err != nil {
		return revisionResponse{Error: err.Error()}
	}
	return revisionResponse{Revision: revision}
}

// confirmRevision is the leader's side of ReadIndex. It waits until the commit index is
// applied, because a follower may already have exposed an entry that the leader has not applied.
func (b *readBarrier) confirmRevision() (uint64, error) {
	route := b.router.loadRoute()
	if !route.isLocal() {
		return 0, raft.ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(route.ctx, b.options.ProposalTimeout)
	defer cancel()
	commitIndex := b.raft.CommitIndex()
	if err := b.confirmLeadership(ctx, route.term); err != nil {
		return 0, err
	}
	if commitIndex > route.barrierIndex && !b.machine.awaitApplied(ctx, commitIndex, applyPollInterval) {
		return 0, fmt.Errorf("waiting for the leader to apply index %d: %w", commitIndex, ctx.Err())
	}
	return b.machine.loadView().Revision, nil
}

// confirmLeadership checks that a quorum of voters is still in term. Raft's VerifyLeader
// would also count non-voters, and responses to heartbeats that were sent before the call.
func (b *readBarrier) confirmLeadership(ctx context.Context, term uint64) error {
	voters := b.raft.listVoters()
	confirmations := make(chan bool, len(voters))
	for _, voter := range voters {
		if voter.ID == b.id {
			confirmations <- b.raft.CurrentTerm() == term
			continue
		}
		heartbeat := b.findHeartbeat(voter.ID, voters)
		go func() {
			voterTerm, err := heartbeat.awaitResult(ctx, func() (uint64, error) { return b.sendHeartbeat(voter, term) })
			confirmations <- err == nil && voterTerm == term
		}()
	}
	missingCount := computeQuorumSize(voters)
	for range voters {
		if <-confirmations {
			missingCount--
		}
		if missingCount == 0 {
			return nil
		}
	}
	return errLeadershipUnconfirmed
}

// findHeartbeat returns the shared heartbeat for id. When it creates one, it deletes
// those of servers that are no longer in voters.
func (b *readBarrier) findHeartbeat(id raft.ServerID, voters []raft.Server) *sharedCall[uint64] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.heartbeats == nil {
		b.heartbeats = map[raft.ServerID]*sharedCall[uint64]{}
	}
	if b.heartbeats[id] == nil {
		maps.DeleteFunc(b.heartbeats, func(other raft.ServerID, _ *sharedCall[uint64]) bool {
			return !slices.ContainsFunc(voters, hasID(other))
		})
		b.heartbeats[id] = new(sharedCall[uint64])
	}
	return b.heartbeats[id]
}

// sendHeartbeat returns the voter's term. This node must have been elected in term.
func (b *readBarrier) sendHeartbeat(voter raft.Server, term uint64) (uint64, error) {
	if b.raft.State() != raft.Leader {
		return 0, raft.ErrNotLeader
	}
	var response raft.AppendEntriesResponse
	request := &raft.AppendEntriesRequest{RPCHeader: newRPCHeader(b.id), Term: term}
	err := b.transport.AppendEntries(voter.ID, voter.Address, request, &response)
	return response.Term, err
}
