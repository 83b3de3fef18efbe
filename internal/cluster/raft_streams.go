package cluster

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// snapshotReadTimeout bounds each read from a peer while Raft receives a snapshot.
const snapshotReadTimeout = time.Second

// raftStreams implements raft.StreamLayer. A node's Raft address is its server ID, and
// its stream name contains that ID, so a node that restarts under the same name with an
// empty data directory receives no messages addressed to its previous ID.
type raftStreams struct {
	net.Listener
	node *localNode
	// peerDisconnected is signalled when an incoming connection closes.
	peerDisconnected chan struct{}
	// isReceivingSnapshot enables snapshotReadTimeout. Raft handles no other RPC, not even
	// a vote, while it reads a snapshot, so a stalled sender must be disconnected.
	isReceivingSnapshot atomic.Bool
}

func formatRaftStreamName(id raft.ServerID) string { return "raft/" + string(id) }

func newRaftStreams(node *localNode) *raftStreams {
	return &raftStreams{
		Listener:         node.options.Network.Listen(formatRaftStreamName(node.id)),
		node:             node,
		peerDisconnected: make(chan struct{}, 1),
	}
}

func (s *raftStreams) Addr() net.Addr { return raftAddress(s.node.id) }

func (s *raftStreams) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.trackConn(&incomingConn{Conn: conn, streams: s}, func() { notifyWaiter(s.peerDisconnected) }), nil
}

func (s *raftStreams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.node.ctx, timeout)
	defer cancel()
	id := raft.ServerID(address)
	conn, err := s.node.options.Network.Dial(ctx, parseNodeName(id), formatRaftStreamName(id))
	if err != nil {
		return nil, err
	}
	return s.trackConn(conn, func() {}), nil
}

// trackConn closes conn when the node stops, because Raft closes only idle connections.
// The returned connection calls onClose on its first Close.
func (s *raftStreams) trackConn(conn net.Conn, onClose func()) net.Conn {
	stopAutoClose := context.AfterFunc(s.node.ctx, func() { _ = conn.Close() })
	return &trackedConn{Conn: conn, onClose: sync.OnceFunc(func() { stopAutoClose(); onClose() })}
}

// incomingConn applies snapshotReadTimeout while a snapshot is being received.
type incomingConn struct {
	net.Conn
	streams     *raftStreams
	hasDeadline bool
}

func (c *incomingConn) Read(p []byte) (int, error) {
	if needsDeadline := c.streams.isReceivingSnapshot.Load(); needsDeadline || c.hasDeadline {
		var deadline time.Time
		if c.hasDeadline = needsDeadline; needsDeadline {
			deadline = time.Now().Add(snapshotReadTimeout)
		}
		if err := c.SetReadDeadline(deadline); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(p)
}

type trackedConn struct {
	net.Conn
	onClose func()
}

func (c *trackedConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}

type raftAddress raft.ServerID

func (raftAddress) Network() string  { return "quorumgate" }
func (a raftAddress) String() string { return string(a) }
