package transport

import (
	"errors"
	"maps"
	"slices"
)

// ErrAccessDenied is wrapped by Dial when the other node's AccessFilter rejects this one.
var ErrAccessDenied = errors.New("the node accepts this stream only from members of the cluster")

// AccessFilter reports whether the node named peer may use a stream. It must not block.
type AccessFilter func(peer, stream string) bool

// SetAccessFilter applies filter to the connections that are accepted from now on.
// Gossip is exempt: it is how a node that is about to join announces its address.
func (n *Network) SetAccessFilter(filter AccessFilter) { n.accessFilter.Store(&filter) }

// CloseDenied closes the accepted connections that the filter no longer allows.
func (n *Network) CloseDenied() {
	n.acceptedMu.Lock()
	conns := slices.Collect(maps.Keys(n.accepted))
	n.acceptedMu.Unlock()
	for _, conn := range conns {
		if !n.isAllowed(conn) {
			conn.Close()
		}
	}
}

func (n *Network) isAllowed(conn *Conn) bool {
	filter := n.accessFilter.Load()
	return filter == nil || conn.stream == gossipStream || (*filter)(conn.PeerName(), conn.stream)
}

// trackAccepted registers conn for CloseDenied until it is closed.
func (n *Network) trackAccepted(conn *Conn, stream string) {
	n.acceptedMu.Lock()
	defer n.acceptedMu.Unlock()
	release := conn.release
	conn.stream, conn.release = stream, func() bool {
		n.acceptedMu.Lock()
		defer n.acceptedMu.Unlock()
		delete(n.accepted, conn)
		return release()
	}
	n.accepted[conn] = struct{}{}
}
