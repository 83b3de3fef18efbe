package cluster

import (
	"context"
	"crypto/rand"

	"github.com/quorumgate/quorumgate/fsm"
)

// raiseLevel enables newer commands once every member, including non-voters, reports
// that it supports them.
func (m *membership) raiseLevel(ctx context.Context) {
	if m.options.Level <= m.machine.loadView().Level {
		return
	}
	// The lock keeps an older node from joining between the check and the commit.
	m.mu.Lock()
	defer m.mu.Unlock()
	proposals := m.prepareLevelRaise(ctx)
	if proposals != nil && m.proposer.submitOnce(newCall(proposals...)).status == statusCommitted {
		m.options.Logger.Info("every member supports a higher level, and the cluster now uses it",
			"cluster_level", m.machine.loadView().Level)
	}
}

// prepareLevelRaise returns nil unless every member supports a higher level than the
// cluster's. The proposals must be committed in one entry, so that no decision at the
// new level precedes the record secret.
func (m *membership) prepareLevelRaise(ctx context.Context) []fsm.Proposal {
	level := m.fetchCommonLevel(ctx)
	if level <= m.machine.loadView().Level {
		return nil
	}
	setLevel, setSecret := fsm.Change{Kind: fsm.RaiseLevel, Level: level}, fsm.Change{Kind: fsm.SetRecordSecret}
	rand.Read(setSecret.RecordSecret[:])
	return []fsm.Proposal{newInternalProposal(&setLevel), newInternalProposal(&setSecret)}
}

// fetchCommonLevel returns the highest level that every member supports, or
// fsm.InitialLevel if a member does not respond.
func (m *membership) fetchCommonLevel(ctx context.Context) uint64 {
	members := m.raft.listMembers()
	reports := m.peers.fetchMemberReports(ctx, members, reportRequest{}, len(members))
	if len(reports) < len(members) {
		return fsm.InitialLevel
	}
	level := m.options.Level
	for _, report := range reports {
		level = min(level, report.Status.Level)
	}
	return level
}
