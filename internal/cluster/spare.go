package cluster

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// A spare follower is one that the quorum does not need. Replication to it is delayed by up to
// maxSpareDelay, so that it stores several entries with one sync. Replication resumes within
// two spareCheckIntervals if the other followers lag.
const (
	maxSpareDelay      = 20 * time.Millisecond
	spareCheckInterval = 2 * time.Millisecond
)

// matchIndexes holds the last index that each follower has stored. It is used only to
// delay replication; Raft tracks its own match indexes for committing.
type matchIndexes struct {
	mu         sync.Mutex
	byFollower map[raft.ServerID]uint64
}

func (m *matchIndexes) setIndex(follower raft.ServerID, index uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byFollower == nil || len(m.byFollower) > 2*maxMembers {
		m.byFollower = map[raft.ServerID]uint64{}
	}
	m.byFollower[follower] = index
}

// hasQuorumWithout reports whether a quorum that excludes follower has stored index.
func (m *matchIndexes) hasQuorumWithout(follower, leader raft.ServerID, voters []raft.Server, index uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	replicaCount := 0
	for _, voter := range voters {
		if voter.ID == leader || voter.ID != follower && m.byFollower[voter.ID] >= index {
			replicaCount++
		}
	}
	return replicaCount >= computeQuorumSize(voters)
}

// delaySpareFollower blocks replication to follower, which has stored index, while the
// other voters commit every new entry without it.
func (t *raftTransport) delaySpareFollower(follower raft.ServerID, index uint64) {
	voters := t.raft.listVoters()
	t.matchIndexes.setIndex(follower, index)
	for delay := time.Duration(0); delay < maxSpareDelay; delay += spareCheckInterval {
		if !t.matchIndexes.hasQuorumWithout(follower, t.id, voters, index) {
			return
		}
		index = t.raft.LastIndex()
		time.Sleep(spareCheckInterval)
	}
}
