package cluster

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/cluster/store"
)

// ErrRestart is wrapped by failures that are resolved by closing and reopening the node.
var ErrRestart = errors.New("raft needs a restart")

var errClosed = errors.New("the node is stopping")

// localNode holds the settings, identity, storage and lifetime that all components share.
type localNode struct {
	options Options
	id      raft.ServerID
	store   *store.Store

	// ctx is cancelled by fail when the node fails or closes, with the reason as its cause.
	ctx     context.Context
	fail    context.CancelCauseFunc
	workers sync.WaitGroup
}

// isDiskStalled reports whether a log write is hanging. A stalled leader stops
// sending heartbeats and is replaced, which Raft alone never does (hashicorp/raft#503).
func (n *localNode) isDiskStalled() bool {
	return n.store.Log.PendingWriteDuration() > 2*n.options.ElectionTimeout
}

func (n *localNode) newDeadline() time.Time { return time.Now().Add(n.options.ProposalTimeout) }

// Node is this process's member of the Raft cluster. It is safe for concurrent use.
type Node struct {
	*localNode

	machine   *machine
	clock     *clusterClock
	commits   *commitTracker
	router    *router
	transport *raftTransport
	raft      raftNode

	peers         *peerClient
	access        *accessControl
	bootstrapper  *bootstrapper
	health        *healthMonitor
	status        *statusReporter
	proposer      *proposer
	readBarrier   *readBarrier
	membership    *membership
	leadership    *leadership
	controlServer *http.Server
}

// Open starts a node on its data directory. It does not wait for a quorum.
func Open(options Options) (*Node, error) {
	n := &Node{localNode: &localNode{options: options}, clock: &clusterClock{source: options.Clock}}
	n.ctx, n.fail = context.WithCancelCause(context.Background())
	var err error
	n.store, err = store.Open(store.Options{
		Directory:       options.DataDir,
		OnFailure:       n.fail,
		UpdateAnchor:    n.updateAnchor,
		ShouldSyncAsync: n.isLeaderProposal,
		Stopping:        n.ctx.Done(),
		WrapDatabase:    options.Wrappers.Database,
	})
	if err != nil {
		return nil, err
	}
	n.id = newServerID(options.Name, n.store.Stable.ID())
	n.clock.restoreAnchor(n.store.Log.Anchor())
	n.machine = newMachine(options, n.store.Log, n.fail)
	n.commits = &commitTracker{}
	n.router = newRouter(n.localNode, n.commits)
	if err := n.startRaft(); err != nil {
		return nil, errors.Join(err, n.store.Close())
	}
	n.buildComponents()
	n.startWorkers()
	return n, nil
}

// buildComponents creates the components that depend on a running Raft instance.
func (n *Node) buildComponents() {
	local := n.localNode
	n.peers = newPeerClient(local)
	n.access = &accessControl{localNode: local, raft: n.raft, machine: n.machine, peers: n.peers}
	n.bootstrapper = &bootstrapper{localNode: local, raft: n.raft, peers: n.peers, election: n.transport}
	n.health = &healthMonitor{
		localNode: local, raft: n.raft, machine: n.machine, router: n.router, commits: n.commits,
		removal: n.access, bootstrap: n.bootstrapper,
	}
	n.proposer = &proposer{
		localNode: local, raft: n.raft, machine: n.machine, router: n.router, commits: n.commits,
		health: n.health, queue: newQueue(),
	}
	n.status = &statusReporter{
		localNode: local, raft: n.raft, machine: n.machine, router: n.router, commits: n.commits,
		clock: n.clock, peers: n.peers, access: n.access, health: n.health, proposer: n.proposer,
	}
	n.peers.buildLocalReport = n.status.buildReport
	n.readBarrier = &readBarrier{
		localNode: local, raft: n.raft, machine: n.machine, router: n.router, peers: n.peers,
		transport: n.transport, health: n.health, proposer: n.proposer,
	}
	n.membership = &membership{
		localNode: local, raft: n.raft, machine: n.machine, router: n.router, commits: n.commits,
		peers: n.peers, health: n.health, proposer: n.proposer,
	}
	n.leadership = &leadership{
		localNode: local, raft: n.raft, machine: n.machine, router: n.router, clock: n.clock,
		peers: n.peers, proposer: n.proposer, membership: n.membership,
	}
}

func (n *Node) startWorkers() {
	n.options.Network.SetAccessFilter(n.access.allowsStream)
	mux := http.NewServeMux()
	mux.Handle("POST "+pathReport, newJSONHandler(n.status.buildReport))
	mux.Handle("POST "+pathMembers, newJSONHandler(n.membership.handleChange))
	mux.Handle("POST "+pathActivity, newJSONHandler(n.status.collectActivity))
	mux.Handle("POST "+pathRevision, newJSONHandler(n.readBarrier.handleRevision))
	n.controlServer = newControlServer(n.access.restrictToMembers(mux), n.options.Logger)
	listener := n.options.Network.Listen(controlStream)
	n.workers.Go(func() { _ = n.controlServer.Serve(listener) })

	failover := &failover{localNode: n.localNode, raft: n.raft, router: n.router, peers: n.peers, election: n.transport}
	snapshotter := &snapshotter{localNode: n.localNode, raft: n.raft, machine: n.machine}
	n.workers.Go(n.bootstrapper.runBootstrapLoop)
	n.workers.Go(n.leadership.watchLeader)
	n.workers.Go(n.proposer.runBatchLoop)
	n.workers.Go(n.proposer.serveForwardStream)
	n.workers.Go(func() { n.health.runProbeLoop(n.proposer) })
	n.workers.Go(snapshotter.runSnapshotLoop)
	n.workers.Go(func() { failover.watchLeaderProcess(n.transport.streams.peerDisconnected) })
	n.workers.Go(func() { n.access.pollMembers(n.health) })
	n.workers.Go(n.access.closeDeniedConnections)
}

// Close stops the node. It blocks for as long as a disk write does.
func (n *Node) Close() error {
	n.fail(errClosed)
	_ = n.controlServer.Close() // The only possible error is an already closed listener.
	n.peers.httpClient.CloseIdleConnections()
	err := errors.Join(n.transport.Close(), n.raft.Shutdown().Error())
	n.workers.Wait()
	return errors.Join(err, n.store.Close())
}

// BeginShutdown marks the node as not ready and, if it is the leader, transfers
// leadership. The node keeps serving requests through the new leader until Close.
func (n *Node) BeginShutdown() {
	n.health.isShuttingDown.Store(true)
	n.membership.resignLeadership()
}

// Done returns a channel that is closed when the node has failed or been closed.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns the reason why Done was closed.
func (n *Node) Err() error { return context.Cause(n.ctx) }

// notifyWaiter sends on signalChannel without blocking. signalChannel must
// have capacity 1; if a signal is already pending, the call has no effect.
func notifyWaiter(signalChannel chan struct{}) {
	select {
	case signalChannel <- struct{}{}:
	default:
	}
}
