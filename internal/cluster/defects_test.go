package cluster

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
)

// These tests cover the workarounds for known defects of hashicorp/raft.

// faultyDatabase hangs or fails the log writes of one node.
type faultyDatabase struct {
	store.Database
	name   string
	faults *diskFaults
}

type diskFaults struct {
	hung, full atomic.Value // The name of the affected node.
}

func (d *diskFaults) wrapDatabase(o *Options) {
	o.Wrappers.Database = func(db store.Database) store.Database { return &faultyDatabase{db, o.Name, d} }
}

func (d *faultyDatabase) StoreLogs(rows []*raft.Log) error {
	for d.faults.hung.Load() == d.name {
		time.Sleep(5 * time.Millisecond)
	}
	if d.faults.full.Load() == d.name {
		return syscall.ENOSPC
	}
	return d.Database.StoreLogs(rows)
}

// hashicorp/raft#695
func TestHeartbeatFastPathIsDisabled(t *testing.T) {
	var disks diskFaults
	c := startCluster(t, disks.wrapDatabase)
	leader, follower := c.awaitLeader(""), c.findFollower()
	disks.hung.Store(follower.options.Name)
	defer disks.hung.Store("")
	c.waitUntil("the follower is stuck in a write", follower.isDiskStalled)

	// On the fast path, this heartbeat could change the follower's term concurrently with its write.
	term := follower.raft.CurrentTerm()
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: newRPCHeader(leader.id), Term: term}
	err := leader.transport.NetworkTransport.AppendEntries(
		follower.id,
		raft.ServerAddress(follower.id),
		heartbeat,
		new(raft.AppendEntriesResponse),
	)
	if err == nil {
		t.Error("a heartbeat got a response while the main loop was busy")
	}
}

// hashicorp/raft#612
func TestPipeliningIsDisabledAndPreVoteIsEnabled(t *testing.T) {
	c := startCluster(t, nil)
	follower := c.findFollower()
	_, err := c.awaitLeader("").transport.AppendEntriesPipeline(follower.id, raft.ServerAddress(follower.id))
	if !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("AppendEntriesPipeline returned %v, expected ErrPipelineReplicationNotSupported", err)
	}
	c.setIsolated(follower.options.Name, true)
	c.waitUntil("the follower is a candidate", func() bool { return follower.raft.State() == raft.Candidate })
	term := follower.raft.CurrentTerm()
	time.Sleep(5 * follower.options.ElectionTimeout)
	if now := follower.raft.CurrentTerm(); now != term {
		t.Errorf("the isolated follower advanced its term from %d to %d", term, now)
	}
}

// hashicorp/raft#503. The followers do store the entry, so this also shows that
// a leader which syncs while it replicates applies an entry only once it has synced.
func TestLeaderWithHungDiskAppliesNothingAndIsReplaced(t *testing.T) {
	var disks diskFaults
	c := startCluster(t, disks.wrapDatabase)
	oldLeader := c.awaitLeader("")
	disks.hung.Store(oldLeader.options.Name)
	defer disks.hung.Store("")
	// The result is not checked: under load, another node may already be the leader.
	_, _ = oldLeader.Submit(oldLeader.NewDeadline(), c.newProposalBuilder())
	c.consumeUnit(c.awaitLeader(oldLeader.options.Name))
	synced := oldLeader.store.Log.ClampToSynced(oldLeader.raft.LastIndex())
	if applied := oldLeader.machine.appliedIndex.Load(); applied > synced {
		t.Errorf("the old leader has applied %d and synced %d", applied, synced)
	}
	c.waitUntil("the old leader reports the hung write", func() bool {
		return strings.Contains(oldLeader.NotReadyReason(), "hung")
	})
	disks.hung.Store("")
	c.awaitAgreement()
}

// hashicorp/raft#614
func TestLeaderWithFullDiskStops(t *testing.T) {
	var disks diskFaults
	c := startCluster(t, disks.wrapDatabase)
	oldLeader := c.awaitLeader("")
	disks.full.Store(oldLeader.options.Name)
	c.waitUntil("the leader fails", func() bool { return errors.Is(oldLeader.Err(), syscall.ENOSPC) })
	c.consumeUnit(c.awaitLeader(oldLeader.options.Name))
}

func TestFailedTermWriteNeitherPanicsNorAdvancesTerm(t *testing.T) {
	var disks diskFaults
	c := startCluster(t, disks.wrapDatabase)
	leader, follower := c.awaitLeader(""), c.findFollower()
	disks.full.Store(follower.options.Name)
	c.waitUntil("the follower fails", func() bool { return errors.Is(follower.Err(), syscall.ENOSPC) })
	term := follower.raft.CurrentTerm() + 1000
	// Raft's main goroutine may already have exited, if the follower started an election.
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: newRPCHeader(leader.id), Term: term}
	follower.transport.callLocalRaft(ctx, raft.RPC{Command: heartbeat})
	if c.stopNode(follower.options.Name); follower.raft.CurrentTerm() == term {
		t.Error("the follower adopted a term that it had not stored")
	}
}

// stuckFuture is what Raft returns after an interrupted transfer has left its in-progress flag set.
type stuckFuture struct{}

func (stuckFuture) Error() error { return raft.ErrLeadershipTransferInProgress }

// hashicorp/raft#696
func TestLeaderStuckInTransferRestarts(t *testing.T) {
	c := startCluster(t, nil)
	leader := c.awaitLeader("")
	if leader.leadership.awaitBarrier(t.Context(), func() raft.Future { return stuckFuture{} }) ||
		!errors.Is(leader.Err(), ErrRestart) {
		t.Errorf("the node's error is %v, expected ErrRestart", leader.Err())
	}
}

func TestLeadershipTransferRequiresReadyVoter(t *testing.T) {
	c := startCluster(t, nil)
	down := c.findFollower().options.Name
	c.stopNode(down)
	c.waitUntil("the transfer is rejected", func() bool {
		_, err := c.awaitLeader("").ChangeMembers(t.Context(), MemberChange{Action: TransferLeadership, Name: down})
		if err == nil {
			t.Fatal("leadership was transferred to a node that is down")
		}
		_, isRejected := errors.AsType[*RejectedError](err)
		return isRejected
	})
}

// hashicorp/raft#697
func TestFollowerWithLongDivergentLogInstallsOneSnapshot(t *testing.T) {
	c := startCluster(t, nil)
	follower := c.findFollower()
	name := follower.options.Name
	c.stopNode(name)
	appendUncommitted(t, follower.options.DataDir, 500)
	c.compactPastNode(name)
	restarted := c.startNode(name)
	c.waitUntil("the node fails with ErrRestart", func() bool { return errors.Is(restarted.Err(), ErrRestart) })
	c.stopNode(name)
	if consumed := c.consumeUnit(c.startNode(name)); consumed != 6 {
		t.Errorf("%d units are consumed, expected 6", consumed)
	}
	c.awaitAgreement()
}

// compactPastNode consumes five units, and compacts the log that a stopped node would need.
func (c *testCluster) compactPastNode(name string) {
	for range 5 {
		c.consumeUnit(c.awaitLeader(""))
	}
	for _, other := range c.names {
		if other != name {
			c.compactLog(c.findNode(other))
		}
	}
	// A new leader is not retrying a request that was built before the compaction.
	c.waitUntil("leadership is transferred", func() bool {
		_, err := c.awaitLeader("").ChangeMembers(c.t.Context(), MemberChange{Action: TransferLeadership})
		return err == nil
	})
}

// appendUncommitted appends count entries to a stopped node's log that no other node has.
func appendUncommitted(t *testing.T, directory string, count uint64) {
	s, err := store.Open(store.Options{
		Directory:       directory,
		OnFailure:       func(err error) { t.Error(err) },
		UpdateAnchor:    func([]*raft.Log) (store.Anchor, bool) { return store.Anchor{}, false },
		ShouldSyncAsync: func([]*raft.Log) bool { return false },
	})
	if err != nil {
		t.Fatal(err)
	}
	last, _ := s.Log.LastIndex()
	var entries []*raft.Log
	for i := range count {
		entries = append(entries, &raft.Log{Index: last + 1 + i, Term: 1, Type: raft.LogNoop})
	}
	if err := errors.Join(s.Log.StoreLogs(entries), s.Close()); err != nil {
		t.Fatal(err)
	}
}

func (c *testCluster) compactLog(n *Node) {
	c.waitUntil("a snapshot is taken", func() bool {
		c.awaitCatchUp(n)
		config := n.raft.ReloadableConfig()
		config.TrailingLogs = 1
		return n.raft.ReloadConfig(config) == nil && n.raft.Snapshot().Error() == nil
	})
}

// awaitCatchUp waits until a node has applied every committed entry.
func (c *testCluster) awaitCatchUp(n *Node) {
	index := n.proposer.submitOnce(newCall()).index
	c.waitUntil("the node has caught up", func() bool { return n.machine.appliedIndex.Load() >= index })
}

func TestDelayedSnapshotDeletesNoAcknowledgedEntry(t *testing.T) {
	c := startCluster(t, nil)
	leader, follower := c.awaitLeader(""), c.findFollower()
	c.compactLog(leader)
	meta, data, err := leader.store.Snapshots.Open(leader.store.Snapshots.Latest().ID)
	if err != nil {
		t.Fatal(err)
	}
	defer data.Close()
	c.consumeUnit(follower)
	c.awaitAgreement()
	first, _ := follower.store.Log.FirstIndex()
	request := &raft.InstallSnapshotRequest{
		RPCHeader:          newRPCHeader(leader.id),
		SnapshotVersion:    meta.Version,
		Term:               follower.raft.CurrentTerm(),
		LastLogIndex:       meta.Index,
		LastLogTerm:        meta.Term,
		Size:               meta.Size,
		Configuration:      raft.EncodeConfiguration(meta.Configuration),
		ConfigurationIndex: meta.ConfigurationIndex,
	}
	err = leader.transport.NetworkTransport.InstallSnapshot(
		follower.id,
		raft.ServerAddress(follower.id),
		request,
		new(raft.InstallSnapshotResponse),
		data,
	)
	if now, _ := follower.store.Log.FirstIndex(); err != nil || now != first {
		t.Errorf("the first log index changed from %d to %d (error %v)", first, now, err)
	}
}

// duplicatingTransport sends every request with entries twice, as after a lost response.
type duplicatingTransport struct{ RaftTransport }

func (r duplicatingTransport) AppendEntries(
	id raft.ServerID,
	to raft.ServerAddress,
	request *raft.AppendEntriesRequest,
	response *raft.AppendEntriesResponse,
) error {
	err := r.RaftTransport.AppendEntries(id, to, request, response)
	if err == nil && len(request.Entries) > 0 {
		return r.RaftTransport.AppendEntries(id, to, request, response)
	}
	return err
}

func TestDuplicateAppendAfterSnapshotDoesNotBlockFollower(t *testing.T) {
	c := startCluster(t, func(o *Options) {
		o.Wrappers.Transport = func(inner RaftTransport) RaftTransport { return duplicatingTransport{inner} }
	})
	name := c.findFollower().options.Name
	c.stopNode(name)
	c.compactPastNode(name)
	c.consumeUnit(c.startNode(name))
	c.awaitAgreement()
}

func TestStalledSnapshotSenderDoesNotBlockElection(t *testing.T) {
	c := startCluster(t, nil)
	receiver, sender := c.findNode("n2"), c.findNode("n3")
	data, dataWriter := io.Pipe()
	defer dataWriter.Close()
	term := receiver.raft.CurrentTerm() + 10
	request := &raft.InstallSnapshotRequest{
		RPCHeader:          newRPCHeader(sender.id),
		SnapshotVersion:    1,
		Term:               term,
		LastLogIndex:       1 << 20,
		LastLogTerm:        term,
		Size:               8 << 20,
		Configuration:      raft.EncodeConfiguration(raft.Configuration{Servers: sender.raft.listMembers()}),
		ConfigurationIndex: 1,
	}
	go func() {
		_ = sender.transport.NetworkTransport.InstallSnapshot(
			receiver.id,
			raft.ServerAddress(receiver.id),
			request,
			new(raft.InstallSnapshotResponse),
			data,
		)
	}()
	if _, err := dataWriter.Write(make([]byte, 1<<20)); err != nil {
		t.Fatal(err)
	}
	c.waitUntil("the receiver starts reading the snapshot", func() bool { return receiver.raft.CurrentTerm() >= term })
	c.stopNode("n1")
	c.consumeUnit(receiver)
}

// failureCounter counts the replication failures that are returned to Raft. Each doubles its backoff.
type failureCounter struct {
	RaftTransport
	failures *atomic.Int64
}

func (f failureCounter) AppendEntries(
	id raft.ServerID,
	to raft.ServerAddress,
	request *raft.AppendEntriesRequest,
	response *raft.AppendEntriesResponse,
) error {
	err := f.RaftTransport.AppendEntries(id, to, request, response)
	if err != nil && request.PrevLogEntry > 0 {
		f.failures.Add(1)
	}
	return err
}

func TestStoppedFollowerCausesNoReplicationBackoff(t *testing.T) {
	var failures atomic.Int64
	c := startCluster(t, func(o *Options) {
		o.Wrappers.Transport = func(inner RaftTransport) RaftTransport { return failureCounter{inner, &failures} }
	})
	name := c.findFollower().options.Name
	c.stopNode(name)
	// Failures are expected when the leader's term ends.
	c.waitUntil("a second passes in one term", func() bool {
		leader := c.awaitLeader("")
		term, before := leader.raft.CurrentTerm(), failures.Load()
		for startedAt := time.Now(); time.Since(startedAt) < time.Second; {
			c.consumeUnit(leader)
		}
		isSameTerm := leader.raft.CurrentTerm() == term && leader.raft.State() == raft.Leader
		if failureCount := failures.Load() - before; isSameTerm && failureCount > 2 {
			t.Fatalf("%d failures were returned to Raft, expected at most 2", failureCount)
		}
		return isSameTerm
	})
	c.startNode(name)
	c.awaitAgreement()
}

// hashicorp/raft#498
func TestIsolatedLeaderTimesOutAndThenFailsFast(t *testing.T) {
	c := startCluster(t, nil)
	oldLeader := c.awaitLeader("")
	c.setIsolated(oldLeader.options.Name, true)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if _, err := oldLeader.Submit(oldLeader.NewDeadline(), c.newProposalBuilder()); err == nil {
				t.Error("an isolated node returned a result")
			}
		})
	}
	callers.Wait()
	c.waitUntil("the outage exceeds the proposal timeout", func() bool {
		return oldLeader.commits.measureOutage() > oldLeader.options.ProposalTimeout
	})
	_, err := oldLeader.Submit(oldLeader.NewDeadline(), func(*fsm.View) fsm.Proposal {
		panic("a proposal was built during a detected outage")
	})
	if failure, ok := errors.AsType[*UnavailableError](err); !ok || failure.MayHaveApplied {
		t.Errorf("error %+v, expected an UnavailableError without MayHaveApplied", err)
	}
	c.consumeUnit(c.awaitLeader(oldLeader.options.Name))
	c.setIsolated(oldLeader.options.Name, false)
	c.awaitAgreement()
}

// deleteHook calls beforeDelete before each deletion from the log.
type deleteHook struct {
	store.Database
	beforeDelete func()
}

func (d deleteHook) DeleteRange(from, to uint64) error {
	d.beforeDelete()
	return d.Database.DeleteRange(from, to)
}

// Raft's shutdown waits for a compaction, which can exceed the shutdown timeout.
func TestShutdownInterruptsCompaction(t *testing.T) {
	var stopping atomic.Pointer[Node]
	var steps atomic.Int32
	c := startCluster(t, func(o *Options) {
		o.Wrappers.Database = func(db store.Database) store.Database {
			return deleteHook{db, func() {
				if node := stopping.Load(); node != nil && node.options.Name == o.Name {
					steps.Add(1)
					<-node.Done()
				}
			}}
		}
	})
	node := c.awaitLeader("")
	for range 40 {
		c.consumeUnit(node)
	}
	config := node.raft.ReloadableConfig()
	config.TrailingLogs = 1
	if err := node.raft.ReloadConfig(config); err != nil {
		t.Fatal(err)
	}
	stopping.Store(node)
	node.raft.Snapshot()
	c.waitUntil("the compaction begins", func() bool { return steps.Load() > 0 })
	if c.stopNode(node.options.Name); steps.Load() != 1 {
		t.Errorf("the compaction ran %d steps, expected 1", steps.Load())
	}
	c.startNode(node.options.Name)
	c.awaitAgreement()
}
