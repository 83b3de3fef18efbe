package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	// rpcTimeout bounds one RPC to a peer. Raft scales it by the size of a snapshot.
	rpcTimeout = 2 * time.Second
	// maxAppendBytes lets a slow network or disk finish an AppendEntries RPC within rpcTimeout.
	maxAppendBytes = 2 << 20
)

var errDiskStalled = errors.New("the leader's disk is stalled, so it sends no heartbeats")

// raftTransport wraps raft.NetworkTransport with workarounds for the library's known defects.
// defects_test.go tests them.
type raftTransport struct {
	*raft.NetworkTransport
	*localNode
	streams *raftStreams
	// incoming is the channel from which Raft reads RPCs.
	incoming chan raft.RPC
	// raft may be read only after started is closed.
	raft         raftNode
	started      chan struct{}
	matchIndexes matchIndexes
}

func newRaftTransport(local *localNode, logger hclog.Logger) *raftTransport {
	t := &raftTransport{
		localNode: local,
		streams:   newRaftStreams(local),
		incoming:  make(chan raft.RPC),
		started:   make(chan struct{}),
	}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: t.streams, Logger: logger, MaxPool: 3, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		// Pipelining can deadlock, after which a follower receives heartbeats but no
		// entries (hashicorp/raft#612).
		MaxRPCsInFlight: 1,
	})
	go t.runReceiveLoop()
	return t
}

// attachRaft supplies the Raft instance, which cannot be created before its transport.
func (t *raftTransport) attachRaft(instance raftNode) {
	t.raft = instance
	close(t.started)
}

// SetHeartbeatHandler disables Raft's heartbeat fast path, which races with its main loop
// and can make replicas commit different entries (hashicorp/raft#695).
func (t *raftTransport) SetHeartbeatHandler(func(raft.RPC)) {}

// Consumer implements raft.Transport.
func (t *raftTransport) Consumer() <-chan raft.RPC { return t.incoming }

// AppendEntries implements raft.Transport.
func (t *raftTransport) AppendEntries(
	id raft.ServerID, address raft.ServerAddress,
	request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	<-t.started
	if t.isDiskStalled() {
		return errDiskStalled
	}
	if isHeartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0; isHeartbeat {
		return t.NetworkTransport.AppendEntries(id, address, request, response)
	}
	originalCount := len(request.Entries)
	request.Entries = truncateEntries(request.Entries, maxAppendBytes)
	// A follower commits up to the end of its own log, which may differ from the leader's
	// after the entries of this request.
	lastIndex := request.PrevLogEntry + uint64(len(request.Entries))
	request.LeaderCommitIndex = t.store.Log.ClampToSynced(min(request.LeaderCommitIndex, lastIndex))
	err := t.sendWithRetry(id, request.Term, func() error {
		return t.NetworkTransport.AppendEntries(id, address, request, response)
	})
	isCatchingUp := originalCount > len(request.Entries) || originalCount >= maxAppendEntries
	if err == nil && response.Success && originalCount > 0 && !isCatchingUp {
		t.delaySpareFollower(id, lastIndex)
	}
	return err
}

// truncateEntries returns the longest prefix within maxBytes, and at least one entry.
// Raft continues after the last entry that was sent.
func truncateEntries(entries []*raft.Log, maxBytes int) []*raft.Log {
	for i, entry := range entries {
		if maxBytes -= len(entry.Data); maxBytes < 0 {
			return entries[:max(1, i)]
		}
	}
	return entries
}

// InstallSnapshot implements raft.Transport.
func (t *raftTransport) InstallSnapshot(
	id raft.ServerID, address raft.ServerAddress,
	request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader,
) error {
	// data can be read only once, so a heartbeat is retried until the follower is reachable.
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term}
	err := t.sendWithRetry(id, request.Term, func() error {
		return t.AppendEntries(id, address, heartbeat, new(raft.AppendEntriesResponse))
	})
	if err != nil {
		return err
	}
	return t.NetworkTransport.InstallSnapshot(id, address, request, response, data)
}

// sendWithRetry retries send while this node is the leader of term and follower is a member.
// If Raft saw the failures, it would back off for up to ten seconds, during which a
// follower that has restarted would receive no entries.
func (t *raftTransport) sendWithRetry(follower raft.ServerID, term uint64, send func() error) error {
	for {
		err := send()
		if err == nil || !sleep.For(t.ctx, t.options.ElectionTimeout/10) ||
			t.raft.State() != raft.Leader || t.raft.CurrentTerm() != term || !t.raft.isMember(follower) {
			return err
		}
	}
}

// runReceiveLoop passes incoming RPCs to Raft.
func (t *raftTransport) runReceiveLoop() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch request := rpc.Command.(type) {
			case *raft.InstallSnapshotRequest:
				t.receiveSnapshot(rpc, request)
			case *raft.AppendEntriesRequest:
				t.skipSnapshottedEntries(request)
				t.deliverRPC(t.ctx, rpc)
			default:
				t.deliverRPC(t.ctx, rpc)
			}
		case <-t.ctx.Done():
			return
		}
	}
}

// skipSnapshottedEntries removes from request the entries, and the consistency check, that the
// local snapshot covers. Raft would not find the previous entry, reject the request and receive
// the same snapshot, indefinitely. A snapshot is committed, so it matches every leader's log.
func (t *raftTransport) skipSnapshottedEntries(request *raft.AppendEntriesRequest) {
	snapshotIndex := t.store.Snapshots.Latest().Index
	if request.PrevLogEntry == 0 || request.PrevLogEntry > snapshotIndex {
		return
	}
	request.Entries = request.Entries[min(uint64(len(request.Entries)), snapshotIndex-request.PrevLogEntry):]
	request.PrevLogEntry, request.PrevLogTerm = 0, 0
}

func (t *raftTransport) deliverRPC(ctx context.Context, rpc raft.RPC) {
	select {
	case t.incoming <- rpc:
	case <-ctx.Done():
	}
}

// callLocalRaft delivers rpc to this node's Raft instance and waits for the response.
func (t *raftTransport) callLocalRaft(ctx context.Context, rpc raft.RPC) raft.RPCResponse {
	responses := make(chan raft.RPCResponse, 1)
	rpc.RespChan = responses
	t.deliverRPC(ctx, rpc)
	select {
	case response := <-responses:
		return response
	case <-ctx.Done():
		return raft.RPCResponse{Error: errClosed}
	}
}

// startElection sends this node a TimeoutNow RPC, as a leader does to transfer leadership.
func (t *raftTransport) startElection() {
	t.callLocalRaft(t.ctx, raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: newRPCHeader(t.id)}})
}

func newRPCHeader(sender raft.ServerID) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(sender), Addr: []byte(sender)}
}

func (t *raftTransport) receiveSnapshot(rpc raft.RPC, request *raft.InstallSnapshotRequest) {
	// Raft rejects this request because its term is zero, but only after storing all earlier entries.
	barrier := raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: request.RPCHeader}}
	if err := t.callLocalRaft(t.ctx, barrier).Error; err != nil {
		rpc.Respond(nil, err)
		return
	}
	<-t.started
	// Installing a delayed snapshot would delete entries that this node has since acknowledged.
	if t.store.HasEntry(request.LastLogIndex, request.LastLogTerm) {
		term := t.raft.CurrentTerm()
		go func() {
			_, err := io.Copy(io.Discard, rpc.Reader)
			rpc.Respond(&raft.InstallSnapshotResponse{Term: term, Success: request.Term >= term}, err)
		}()
		return
	}
	hasDivergentLog := t.raft.LastIndex() >= request.LastLogIndex
	t.streams.isReceivingSnapshot.Store(true)
	response := t.callLocalRaft(t.ctx, rpc)
	t.streams.isReceivingSnapshot.Store(false)
	rpc.Respond(response.Response, response.Error)
	// Raft still caches the last index of the log that it has just deleted, and would
	// request the snapshot indefinitely (hashicorp/raft#697).
	if hasDivergentLog && t.store.Snapshots.Latest().Index == request.LastLogIndex {
		t.fail(fmt.Errorf("%w: a snapshot has replaced a longer log that was never committed", ErrRestart))
	}
}
