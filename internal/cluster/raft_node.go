package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/cluster/store"
)

// maxAppendEntries is small because each entry is already a batch, and a heartbeat
// waits for the preceding write.
const maxAppendEntries = 32

// raftNode is the Raft instance, with helpers that read its configuration.
type raftNode struct{ *raft.Raft }

// listMembers returns a copy of the latest configuration, committed or not.
func (r raftNode) listMembers() []raft.Server {
	return slices.Clone(r.GetConfiguration().Configuration().Servers)
}

func (r raftNode) listVoters() []raft.Server {
	return slices.DeleteFunc(r.listMembers(), func(server raft.Server) bool { return server.Suffrage != raft.Voter })
}

func (r raftNode) isMember(id raft.ServerID) bool {
	return slices.ContainsFunc(r.listMembers(), hasID(id))
}

func (n *Node) startRaft() error {
	const cachedEntryCount = 4 * maxAppendEntries
	log, err := raft.NewLogCache(cachedEntryCount, n.store.Log)
	if err != nil {
		return err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = n.id, newRaftLogger(n.options.Logger)
	config.HeartbeatTimeout = n.options.ElectionTimeout
	config.ElectionTimeout = n.options.ElectionTimeout
	config.LeaderLeaseTimeout = n.options.ElectionTimeout
	// CommitTimeout is the delay before an idle follower applies a policy change.
	config.CommitTimeout = 20 * time.Millisecond
	config.MaxAppendEntries = maxAppendEntries
	// Automatic snapshots are disabled: snapshotter triggers them.
	config.SnapshotThreshold, config.SnapshotInterval = math.MaxUint64, time.Hour
	config.ShutdownOnRemove, config.NoLegacyTelemetry = false, true

	n.transport = newRaftTransport(n.localNode, config.Logger)
	snapshots := applyWrapper[raft.SnapshotStore](n.store.Snapshots, n.options.Wrappers.Snapshots)
	wrappedTransport := applyWrapper[RaftTransport](n.transport, n.options.Wrappers.Transport)
	n.raft.Raft, err = raft.NewRaft(config, n.machine, log, termStore{n.store.Stable}, snapshots, wrappedTransport)
	if err != nil {
		// Raft only logs why a snapshot failed to load. n.Err returns that earlier cause.
		n.fail(fmt.Errorf("starting raft: %w", err))
		return errors.Join(n.Err(), n.transport.Close())
	}
	n.transport.attachRaft(n.raft)
	return nil
}

// termStore terminates Raft's main goroutine when a term cannot be stored, where Raft
// would panic. The store has already failed the node, which stops and logs the cause.
type termStore struct{ *store.Stable }

// SetUint64 implements raft.StableStore. Only Raft's main goroutine writes a new value.
func (s termStore) SetUint64(key []byte, value uint64) error {
	if s.Stable.SetUint64(key, value) != nil {
		runtime.Goexit()
	}
	return nil
}

// updateAnchor implements store.Options.UpdateAnchor.
func (n *Node) updateAnchor(entries []*raft.Log) (store.Anchor, bool) {
	<-n.transport.started
	return n.clock.updateAnchor(entries, n.raft.CurrentTerm())
}

// isLeaderProposal selects the entries that a leader syncs concurrently with their
// replication instead of before it, which halves the syncs that a caller waits for.
//
// Raft counts the leader's copy immediately, so its commit index can be ahead of a
// durable quorum. Nothing uses that index until the copy is synced: machine.Apply
// waits for the sync, followers receive at most the synced index, and a term or
// membership change is a write that queues behind it.
func (n *Node) isLeaderProposal(entries []*raft.Log) bool {
	return len(entries) == 1 && entries[0].Type == raft.LogCommand &&
		entries[0].Term == n.machine.leaderTerm.Load() && n.raft.State() == raft.Leader
}

// awaitFuture waits for future or for ctx. Raft may never complete a future when it
// shuts down or its disk hangs.
func awaitFuture(ctx context.Context, future raft.Future) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
