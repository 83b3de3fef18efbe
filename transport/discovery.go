package transport

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// rejoinInterval is the interval between join attempts for a peer that is not known to be alive.
	rejoinInterval = 500 * time.Millisecond
	// resolveInterval is the interval between DNS lookups of a live peer's host name.
	resolveInterval = 10 * time.Second
)

// runDiscoveryLoop runs one monitorPeer goroutine per name in the directory, so
// that a hanging dial or DNS lookup for one peer does not delay the others.
func (g *gossip) runDiscoveryLoop() {
	n := g.network
	var monitored sync.Map
	for running := true; running; running = n.sleepUnlessClosed(rejoinInterval) {
		for _, peer := range n.Peers() {
			if peer.Name == n.config.Name {
				continue
			}
			if _, known := monitored.LoadOrStore(peer.Name, true); !known {
				n.workers.Go(func() {
					defer monitored.Delete(peer.Name)
					g.monitorPeer(peer.Name)
				})
			}
		}
	}
}

// monitorPeer rejoins the named peer whenever it is not alive, until it is evicted from
// the directory. memberlist itself never contacts a node again after declaring it dead.
func (g *gossip) monitorPeer(name string) {
	n := g.network
	var resolvedAt time.Time
	for running := true; running; running = n.sleepUnlessClosed(rejoinInterval) {
		r := n.directory.findRecord(name)
		if r.Peer == "" {
			return
		}
		if !r.alive || !r.udpAddress.IsValid() || time.Since(resolvedAt) > resolveInterval {
			resolvedAt = time.Now()
			g.resolveGossipAddress(name, r.Gossip)
		}
		if !r.alive {
			// memberlist logs a failure, and the next round tries again.
			_, _ = g.members.Join([]string{name + "/" + placeholderAddress.String()})
		}
	}
}

// resolveGossipAddress resolves a host name in advance, because memberlist sends packets
// from goroutines that must not wait for DNS.
func (g *gossip) resolveGossipAddress(name, address string) {
	n := g.network
	ctx, cancel := context.WithTimeout(n.ctx, handshakeTimeout)
	defer cancel()
	target, err := resolveUDP(ctx, g.transport.selectIPFamily(), address)
	if err == nil {
		n.directory.setUDPAddress(name, address, target)
	} else if n.ctx.Err() == nil {
		n.log.logWarning("cannot resolve a peer's gossip address; still trying", name, "peer", name, "error", err)
	}
}

func resolveUDP(ctx context.Context, family, address string) (netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "udp", service)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, family, host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	// IPv4 is preferred, as it is by a peer that binds to the same name.
	chosen := ips[0]
	for _, ip := range ips {
		if ip.Unmap().Is4() {
			chosen = ip.Unmap()
			break
		}
	}
	return netip.AddrPortFrom(chosen, uint16(port)), nil
}

// sleepUnlessClosed blocks for duration. It returns false if the network is closed first.
func (n *Network) sleepUnlessClosed(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-n.ctx.Done():
		return false
	}
}
