package transport

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	gossipStream   = "transport/gossip"
	maxPacketBytes = 1 << 16
)

// placeholderAddress is every node's address in memberlist. Nothing is sent to it.
// memberlist supports only IP addresses, and treats a live node's address change as a conflict,
// so the real addresses are gossiped in nodeMetadata and gossipTransport routes by name.
var placeholderAddress = netip.AddrPortFrom(netip.IPv4Unspecified(), 1)

var errNodeNameRequired = errors.New("gossip is addressed by node name")

// gossipTransport implements memberlist.NodeAwareTransport.
type gossipTransport struct {
	network *Network
	socket  *net.UDPConn
	packets chan *memberlist.Packet
	streams chan net.Conn
}

func startGossipTransport(n *Network, socket *net.UDPConn) *gossipTransport {
	c := &gossipTransport{n, socket, make(chan *memberlist.Packet), make(chan net.Conn)}
	streams := n.Listen(gossipStream)
	n.workers.Go(c.receivePackets)
	n.workers.Go(func() { c.receiveStreams(streams) })
	return c
}

func (c *gossipTransport) receivePackets() {
	buffer := make([]byte, maxPacketBytes)
	for ctx := c.network.ctx; ctx.Err() == nil; {
		size, from, err := c.socket.ReadFrom(buffer)
		if err != nil {
			c.network.logAndBackOff("cannot receive gossip", err)
			continue
		}
		if size == 0 {
			continue
		}
		select {
		case c.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
		case <-ctx.Done():
		}
	}
}

func (c *gossipTransport) receiveStreams(streams net.Listener) {
	for {
		conn, err := streams.Accept()
		if err != nil {
			return
		}
		select {
		case c.streams <- conn:
		case <-c.network.ctx.Done():
		}
	}
}

// selectIPFamily returns the resolver network for the IP versions that the socket can send to.
func (c *gossipTransport) selectIPFamily() string {
	switch ip := c.socket.LocalAddr().(*net.UDPAddr).IP; {
	case ip.To4() != nil:
		return "ip4"
	case ip.IsUnspecified():
		return "ip"
	default:
		return "ip6"
	}
}

// WriteToAddress treats a failed send as a lost packet and returns no error: after an
// error, memberlist would skip the TCP fallback of a probe.
func (c *gossipTransport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if target := c.network.directory.findRecord(to.Name).udpAddress; target.IsValid() {
		if _, err := c.socket.WriteToUDPAddrPort(packet, target); err != nil {
			c.network.log.logger.Debug("cannot send gossip", "peer", to.Name, "error", err)
		}
	}
	return time.Now(), nil
}

func (c *gossipTransport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(c.network.ctx, timeout)
	defer cancel()
	return c.network.Dial(ctx, to.Name, gossipStream)
}

func (c *gossipTransport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return placeholderAddress.Addr().AsSlice(), int(placeholderAddress.Port()), nil
}

func (c *gossipTransport) WriteTo([]byte, string) (time.Time, error) {
	return time.Time{}, errNodeNameRequired
}
func (c *gossipTransport) DialTimeout(string, time.Duration) (net.Conn, error) {
	return nil, errNodeNameRequired
}
func (c *gossipTransport) PacketCh() <-chan *memberlist.Packet { return c.packets }
func (c *gossipTransport) StreamCh() <-chan net.Conn           { return c.streams }
func (c *gossipTransport) Shutdown() error                     { return c.socket.Close() }
