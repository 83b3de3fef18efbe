package transport

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"slices"
	"time"
)

const (
	// maxPendingHandshakes bounds the accepted sockets whose handshake is incomplete.
	maxPendingHandshakes = 256
	// socketRetryDelay is the delay after a socket error, which repeats while the
	// process is out of file descriptors.
	socketRetryDelay = 50 * time.Millisecond
)

func (n *Network) runAcceptLoop() {
	for n.ctx.Err() == nil {
		socket, err := n.socket.Accept()
		if err != nil {
			n.logAndBackOff("cannot accept a peer", err)
			continue
		}
		n.addPendingHandshake(socket)
		n.workers.Go(func() {
			n.handleAccepted(n.trackConn(tls.Server(socket, n.newTLSConfig("", x509.ExtKeyUsageClientAuth))))
		})
	}
}

func (n *Network) logAndBackOff(message string, err error) {
	if n.ctx.Err() == nil {
		n.log.logWarning(message, "", "error", err)
		time.Sleep(socketRetryDelay)
	}
}

// addPendingHandshake closes the oldest pending socket when the limit is reached.
// Rejecting the newest instead would let idle sockets block real peers.
func (n *Network) addPendingHandshake(socket net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.pendingHandshakes) == maxPendingHandshakes {
		n.pendingHandshakes[0].Close()
		n.pendingHandshakes = slices.Delete(n.pendingHandshakes, 0, 1)
	}
	n.pendingHandshakes = append(n.pendingHandshakes, socket)
}

func (n *Network) removePendingHandshake(socket net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pendingHandshakes = slices.DeleteFunc(n.pendingHandshakes, func(other net.Conn) bool { return other == socket })
}

func (n *Network) handleAccepted(conn *Conn) {
	target, err := n.serveStreamRequest(conn)
	n.removePendingHandshake(conn.NetConn())
	if err != nil {
		n.logCertificateError(conn.RemoteAddr().String(), err)
	}
	if err != nil || target == nil || !target.enqueueConn(conn) {
		conn.Close()
	}
}

// serveStreamRequest reads the stream name and responds. It returns the stream's listener,
// or nil if there is none or access is denied.
func (n *Network) serveStreamRequest(conn *Conn) (*listener, error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	var length [1]byte
	if _, err := io.ReadFull(conn, length[:]); err != nil {
		return nil, err
	}
	stream := make([]byte, length[0])
	if _, err := io.ReadFull(conn, stream); err != nil {
		return nil, err
	}
	n.mu.Lock()
	target := n.listeners[string(stream)]
	n.mu.Unlock()
	response := responseAccepted
	if n.trackAccepted(conn, string(stream)); !n.isAllowed(conn) {
		target, response = nil, responseDenied
	} else if target == nil {
		response = responseUnknownStream
	}
	if _, err := conn.Write([]byte{response}); err != nil {
		return nil, err
	}
	return target, conn.SetDeadline(time.Time{})
}
