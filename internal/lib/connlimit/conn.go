package connlimit

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The values of conn.state that are not times.
const (
	stateActive  = -1
	stateEvicted = -2
)

var processStartTime = time.Now()

func readMonotonicNs() int64 { return int64(time.Since(processStartTime)) }

// conn is a connection that its Listener tracks.
type conn struct {
	*net.TCPConn
	listener *Listener
	// state is stateActive while a request is served, and stateEvicted once the Listener
	// has closed the connection. Otherwise it is the readMonotonicNs of the last activity.
	state atomic.Int64
	// hasPartialRequest is true from the first byte of a request until its response.
	hasPartialRequest atomic.Bool
}

// Read discards what arrives on an evicted connection, so that no handler runs for it.
func (c *conn) Read(buffer []byte) (int, error) {
	byteCount, err := c.TCPConn.Read(buffer)
	if byteCount > 0 && c.state.Load() != stateActive {
		c.hasPartialRequest.Store(true)
		if !c.setState(readMonotonicNs()) {
			return 0, net.ErrClosed
		}
	}
	return byteCount, err
}

// setState reports false, and has no effect, if the connection has been evicted.
func (c *conn) setState(next int64) bool {
	for {
		previous := c.state.Load()
		if previous == stateEvicted || c.state.CompareAndSwap(previous, next) {
			return previous != stateEvicted
		}
	}
}

// evict closes the connection unless its state has changed from expectedState, or a request has arrived
// that an overloaded server has not read yet.
func (c *conn) evict(expectedState int64) {
	if !c.hasUnreadData() && c.state.CompareAndSwap(expectedState, stateEvicted) {
		_ = c.Close() // The server may have closed it first.
	}
}

func (c *conn) hasUnreadData() bool {
	byteCount := 0
	if socket, err := c.SyscallConn(); err == nil {
		// Either call fails if the socket is closed or has no data.
		_ = socket.Control(func(descriptor uintptr) {
			byteCount, _, _ = unix.Recvfrom(int(descriptor), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		})
	}
	return byteCount > 0
}

func (c *conn) Close() error {
	err := c.TCPConn.Close()
	c.listener.removeConn(c)
	return err
}
