package transport

import (
	"context"
	"crypto/tls"
	"net"
)

// Conn is one stream to an authenticated node.
type Conn struct {
	*tls.Conn
	release func() bool
	// stream is set on an accepted connection.
	stream string
}

// trackConn wraps conn so that Network.Close and Network.CloseConnections close it.
func (n *Network) trackConn(conn *tls.Conn) *Conn {
	return &Conn{Conn: conn, release: context.AfterFunc(n.connScope.Load().ctx, func() { conn.NetConn().Close() })}
}

// PeerName returns the name in the other node's certificate.
func (c *Conn) PeerName() string {
	return c.ConnectionState().PeerCertificates[0].Subject.CommonName
}

// Close never blocks: it omits the TLS close_notify alert, which would wait seconds
// for a peer that has stopped reading. A stream must frame its own messages.
func (c *Conn) Close() error {
	c.release()
	return c.NetConn().Close()
}

var _ net.Conn = (*Conn)(nil)
