package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// DialFunc opens a TCP connection to HOST:PORT.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// Seed holds a node's initial addresses. Each host may be a DNS name.
type Seed struct {
	Name, Peer, Gossip string
}

// Config holds one node's identity, addresses and keys.
type Config struct {
	Name, ClusterID string
	// APIURL is advertised to the other nodes, and not otherwise used.
	APIURL string
	// An empty advertised address defaults to the bound address.
	PeerBind, PeerAdvertise     string
	GossipBind, GossipAdvertise string
	Seeds                       []Seed
	// LastKnownPeers holds the addresses from this node's previous run. They are tried before Seeds.
	LastKnownPeers []Seed
	Keys

	// Dial defaults to plain TCP, and Logger to slog.Default.
	Dial   DialFunc
	Logger *slog.Logger
}

// Network is a node's connection to its peers. It is safe for concurrent use.
type Network struct {
	config    Config
	log       *rateLimitedLogger
	socket    net.Listener
	directory *peerDirectory
	gossip    *gossip
	keys      atomic.Pointer[Keys]
	connScope atomic.Pointer[connScope]

	// ctx is cancelled by Close, which closes every connection.
	ctx       context.Context
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	mu        sync.Mutex
	listeners map[string]*listener
	// pendingHandshakes holds the accepted sockets whose handshake is incomplete, oldest first.
	pendingHandshakes []net.Conn

	accessFilter atomic.Pointer[AccessFilter]
	// acceptedMu is separate from mu, under which connections are closed.
	acceptedMu sync.Mutex
	accepted   map[*Conn]struct{}
}

// Open binds the node's ports and starts peer discovery in the background.
// It succeeds even if no peer is running or no host name resolves.
func Open(config Config) (*Network, error) {
	if config.Name == "" || config.ClusterID == "" {
		return nil, errors.New("transport needs a name and a cluster id")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.Dial == nil {
		config.Dial = dialTCP
	}
	socket, err := net.Listen("tcp", config.PeerBind)
	if err != nil {
		return nil, newBindError("peers", config.PeerBind, err)
	}
	packets, err := net.ListenPacket("udp", config.GossipBind)
	if err != nil {
		socket.Close()
		return nil, newBindError("gossip", config.GossipBind, err)
	}
	self := nodeMetadata{
		Peer:   cmp.Or(config.PeerAdvertise, socket.Addr().String()),
		Gossip: cmp.Or(config.GossipAdvertise, packets.LocalAddr().String()),
		APIURL: config.APIURL,
	}
	n := &Network{
		config:    config,
		log:       newRateLimitedLogger(cmp.Or(config.Logger, slog.Default())),
		socket:    socket,
		directory: newPeerDirectory(config.Name, self, config.Seeds, config.LastKnownPeers),
		listeners: map[string]*listener{},
		accepted:  map[*Conn]struct{}{},
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.keys.Store(&config.Keys)
	n.CloseConnections()
	if n.gossip, err = startGossip(n, self, packets.(*net.UDPConn)); err != nil {
		n.cancel()
		socket.Close()
		packets.Close()
		n.workers.Wait()
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	n.workers.Go(n.runAcceptLoop)
	return n, nil
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func newBindError(purpose, address string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf(
			"cannot listen for %s on %s: the port is in use by another process (%w)",
			purpose,
			address,
			syscall.EADDRINUSE,
		)
	}
	return fmt.Errorf("cannot listen for %s on %s: %w", purpose, address, err)
}

// Peers returns this node, the seeds and every node discovered through gossip, sorted by name.
func (n *Network) Peers() []Peer { return n.directory.listPeers() }

// Close frees the ports and closes every listener and connection. It sends no leave
// message, so peers handle a shutdown and a crash in the same way.
func (n *Network) Close() error {
	var err error
	n.closeOnce.Do(func() {
		n.cancel()
		err = errors.Join(n.socket.Close(), n.gossip.members.Shutdown())
		n.workers.Wait()
	})
	return err
}
