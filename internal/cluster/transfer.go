package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// transferLeadership transfers leadership to the named voter, or to any voter if name is empty.
// The target must be ready: a transfer that waits for its target can be interrupted, which
// can leave Raft rejecting all writes (hashicorp/raft#696).
func (m *membership) transferLeadership(ctx context.Context, name string) error {
	if name == m.options.Name {
		return nil
	}
	candidates := slices.DeleteFunc(m.raft.listVoters(), func(server raft.Server) bool {
		return server.ID == m.id || name != "" && parseNodeName(server.ID) != name
	})
	if len(candidates) == 0 {
		return newRejectedError("%s is not a voter", cmp.Or(name, "any other node"))
	}
	reports := m.fetchReadyReports(ctx, candidates, 1)
	if len(reports) == 0 {
		reports = m.fetchReadyReports(ctx, candidates, len(candidates))
	}
	if len(reports) == 0 {
		return newRejectedError("%s is not ready to lead", cmp.Or(name, "every other voter"))
	}
	best := slices.MaxFunc(reports, func(a, b peerReport) int { return cmp.Compare(a.LastIndex, b.LastIndex) })
	target := best.serverID()
	if err := awaitFuture(ctx, m.raft.LeadershipTransferToServer(target, raft.ServerAddress(target))); err != nil {
		return err
	}
	// The future completes when this node steps down, before another node is elected.
	for sleep.For(ctx, retryInterval) {
		switch leader := m.router.loadRoute().leader; {
		case leader == "" || leader == m.id && m.raft.State() != raft.Leader:
			// The election is still in progress.
		case leader == target || leader != m.id && name == "":
			return nil
		default:
			return errors.New("another node won the election")
		}
	}
	return ctx.Err()
}

// resignLeadership retries a transfer to any ready voter until this node is not the leader,
// there is no such voter, or Options.ProposalTimeout elapses.
func (m *membership) resignLeadership() {
	ctx, cancel := context.WithTimeout(m.ctx, m.options.ProposalTimeout)
	defer cancel()
	for m.raft.State() == raft.Leader && ctx.Err() == nil {
		err := m.transferLeadership(ctx, "")
		if _, isRejected := errors.AsType[*RejectedError](err); isRejected {
			m.options.Logger.Info("stopping without a leadership transfer", "reason", err)
			return
		}
		sleep.For(ctx, retryInterval)
	}
}
