package transport

import (
	"fmt"
	"log"
	"net"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/memberlist"
)

// pushPullInterval is the interval of the full state sync with a random peer, which
// propagates updates when UDP is blocked.
const pushPullInterval = 2 * time.Second

// gossip runs memberlist, and copies its updates into the directory.
type gossip struct {
	network   *Network
	members   *memberlist.Memberlist
	transport *gossipTransport
	keyring   *memberlist.Keyring
	// encodedMetadata is this node's nodeMetadata as JSON.
	encodedMetadata []byte
}

func startGossip(n *Network, self nodeMetadata, packets *net.UDPConn) (*gossip, error) {
	encoded, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	if len(encoded) > memberlist.MetaMaxSize {
		return nil, fmt.Errorf(
			"the advertised addresses and API URL total %d bytes (maximum %d)",
			len(encoded),
			memberlist.MetaMaxSize,
		)
	}
	keyring, err := memberlist.NewKeyring(n.config.GossipKeys, n.config.GossipKeys[0])
	if err != nil {
		return nil, err
	}
	g := &gossip{network: n, keyring: keyring, encodedMetadata: encoded, transport: startGossipTransport(n, packets)}
	config := memberlist.DefaultLANConfig()
	config.Name = n.config.Name
	config.Label = n.config.ClusterID
	config.Keyring = keyring
	config.Transport = g.transport
	config.RequireNodeNames = true
	config.Delegate, config.Events = g, g
	config.Logger = log.New(memberlistLogWriter{n}, "", 0)
	config.PushPullInterval = pushPullInterval
	// Long enough for Dial to time out on one address and try the other.
	config.TCPTimeout = 2 * handshakeTimeout
	if g.members, err = memberlist.Create(config); err != nil {
		return nil, err
	}
	n.workers.Go(g.runDiscoveryLoop)
	return g, nil
}

// NotifyJoin implements memberlist.EventDelegate.
func (g *gossip) NotifyJoin(node *memberlist.Node) { g.updatePeer(node, "peer is up") }

// NotifyUpdate implements memberlist.EventDelegate.
func (g *gossip) NotifyUpdate(node *memberlist.Node) { g.updatePeer(node, "peer address changed") }

// NotifyLeave implements memberlist.EventDelegate.
func (g *gossip) NotifyLeave(node *memberlist.Node) {
	if n := g.network; n.ctx.Err() == nil {
		n.directory.setDead(node.Name)
		n.log.logger.Info("peer is unreachable", "peer", node.Name)
	}
}

func (g *gossip) updatePeer(node *memberlist.Node, logMessage string) {
	n := g.network
	if node.Name == n.config.Name {
		return
	}
	var metadata nodeMetadata
	if err := json.Unmarshal(node.Meta, &metadata); err != nil {
		n.log.logWarning("cannot read a peer's addresses", node.Name, "peer", node.Name, "error", err)
		return
	}
	n.directory.setAlive(node.Name, metadata)
	n.log.logger.Info(logMessage, "peer", node.Name, "address", metadata.Peer)
}

// NodeMeta implements memberlist.Delegate, whose other methods are no-ops.
func (g *gossip) NodeMeta(int) []byte             { return g.encodedMetadata }
func (g *gossip) NotifyMsg([]byte)                {}
func (g *gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (g *gossip) LocalState(bool) []byte          { return nil }
func (g *gossip) MergeRemoteState([]byte, bool)   {}
