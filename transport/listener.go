package transport

import (
	"fmt"
	"math"
	"net"
)

// maxBacklog bounds the connections of one stream that wait for Accept.
const maxBacklog = 128

type listener struct {
	network     *Network
	stream      string
	acceptQueue chan *Conn
	closed      chan struct{}
}

// Listen registers a stream until the listener is closed. Accept returns a *Conn.
// Listen panics if the stream name is longer than 255 bytes or is already registered.
func (n *Network) Listen(stream string) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(stream) > math.MaxUint8 || n.listeners[stream] != nil {
		panic(fmt.Sprintf("transport: stream name %q is too long or in use", stream))
	}
	l := &listener{n, stream, make(chan *Conn, maxBacklog), make(chan struct{})}
	n.listeners[stream] = l
	return l
}

// enqueueConn queues a connection, unless the listener is closed or its backlog full.
func (l *listener) enqueueConn(conn *Conn) bool {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.stream] != l || len(l.acceptQueue) == maxBacklog {
		return false
	}
	l.acceptQueue <- conn
	return true
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.acceptQueue:
		return conn, nil
	case <-l.closed:
	case <-l.network.ctx.Done():
	}
	return nil, net.ErrClosed
}

// Close unregisters the stream. Connections already accepted stay open.
func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.stream] != l {
		return nil
	}
	delete(l.network.listeners, l.stream)
	close(l.closed)
	for {
		select {
		case conn := <-l.acceptQueue:
			conn.Close()
		default:
			return nil
		}
	}
}

func (l *listener) Addr() net.Addr { return l.network.socket.Addr() }
