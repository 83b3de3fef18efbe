package cluster

import (
	"cmp"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// electionStarter is the part of raftTransport that makes this node a candidate.
type electionStarter interface {
	startElection()
}

// failover starts an election as soon as the leader's process is known to have exited.
// That shortens the most common failover, while the election timeout stays long enough
// to tolerate a slow disk. An election is always safe, so a false positive only adds latency.
type failover struct {
	*localNode
	raft     raftNode
	router   *router
	peers    *peerClient
	election electionStarter
}

// watchLeaderProcess checks the leader each time peerDisconnected is signalled.
func (f *failover) watchLeaderProcess(peerDisconnected <-chan struct{}) {
	for {
		select {
		case <-peerDisconnected:
		case <-f.ctx.Done():
			return
		}
		// The check repeats because followers may still be storing the last entry when they compare logs.
		route := f.router.loadRoute()
		for route.leader != "" && !route.isLocal() && f.peers.isProcessDown(route.ctx, route.leader) {
			if f.isBestCandidate(route) && route.ctx.Err() == nil {
				f.options.Logger.Info("the leader's process is down; starting an election",
					"leader", parseNodeName(route.leader))
				f.election.startElection()
			}
			if !sleep.For(route.ctx, f.options.ElectionTimeout/10) {
				break
			}
		}
	}
}

// isBestCandidate reports whether a quorum confirms that the leader is down, and this
// node has the longest log in that quorum. The lowest server ID breaks a tie.
func (f *failover) isBestCandidate(route *route) bool {
	voters := f.raft.listVoters()
	quorumSize := computeQuorumSize(voters)
	followers := slices.DeleteFunc(voters, hasID(route.leader))
	reports := f.peers.fetchMemberReports(route.ctx, followers, reportRequest{Suspect: route.leader}, quorumSize)
	confirmations := slices.DeleteFunc(reports, func(report peerReport) bool {
		return !report.IsSuspectDown || report.Status.Term != route.term
	})
	if len(confirmations) < quorumSize {
		return false
	}
	best := slices.MaxFunc(confirmations, func(a, b peerReport) int {
		return cmp.Or(cmp.Compare(a.LastIndex, b.LastIndex), cmp.Compare(b.serverID(), a.serverID()))
	})
	return best.serverID() == f.id
}
