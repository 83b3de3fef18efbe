package connlimit

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// minIdleTime protects a connection whose next request is probably in transit.
	minIdleTime = 250 * time.Millisecond
	// firstRequestGrace is added to minIdleTime for a new connection, which was opened to send a request.
	firstRequestGrace = 750 * time.Millisecond
	pollInterval      = 20 * time.Millisecond
	// evictionDivisor makes one scan of the connections free up to 1/64 of the limit.
	evictionDivisor = 64
	warningInterval = 10 * time.Second
)

// Listener is a net.Listener that closes idle connections, oldest first, to accept new ones.
type Listener struct {
	*net.TCPListener
	maxConnections int
	logger         *slog.Logger
	warnings       rate.Sometimes
	// isFull is true while an accepted connection waits for capacity.
	isFull, isClosed atomic.Bool
	// connClosed has capacity 1, and is signaled when a connection closes.
	connClosed chan struct{}

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// NewListener wraps inner. Call ConfigureServer before serving from the result.
func NewListener(inner *net.TCPListener, maxConnections int, logger *slog.Logger) *Listener {
	return &Listener{
		TCPListener: inner, maxConnections: maxConnections, logger: logger,
		warnings:   rate.Sometimes{Interval: warningInterval},
		connClosed: make(chan struct{}, 1), conns: map[*conn]struct{}{},
	}
}

// ConfigureServer makes server report which connections are idle, and disable
// keep-alive while the Listener is full or closed.
func (l *Listener) ConfigureServer(server *http.Server) {
	server.ConnState = trackState
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.isFull.Load() || l.isClosed.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}

func trackState(connection net.Conn, state http.ConnState) {
	if tlsConn, isTLS := connection.(*tls.Conn); isTLS {
		connection = tlsConn.NetConn()
	}
	switch c := connection.(*conn); state {
	case http.StateActive:
		c.setState(stateActive)
	case http.StateIdle:
		c.hasPartialRequest.Store(false)
		c.setState(readMonotonicNs())
	}
}

// Accept blocks while the limit is reached and no connection is idle.
func (l *Listener) Accept() (net.Conn, error) {
	tcpConn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	for l.countConns() >= l.maxConnections && !l.isClosed.Load() {
		l.isFull.Store(true)
		l.warnings.Do(func() {
			l.logger.Warn("API connection limit reached; closing idle connections", "limit", l.maxConnections)
		})
		l.evictIdle(l.maxConnections/evictionDivisor+1, true)
		l.waitForClose()
	}
	l.isFull.Store(false)
	c := &conn{TCPConn: tcpConn, listener: l}
	c.state.Store(readMonotonicNs() + int64(firstRequestGrace))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = struct{}{}
	return c, nil
}

// Close stops accepting. Open connections are served until their next response.
func (l *Listener) Close() error {
	l.isClosed.Store(true)
	return l.TCPListener.Close()
}

// Drain closes connections as they become idle, until none is open or ctx ends, and
// returns how many are still open. Call it after Close, once Serve has returned.
// Unlike http.Server.Shutdown, it also serves a request that is still arriving.
func (l *Listener) Drain(ctx context.Context) (openCount int) {
	for l.countConns() > 0 && ctx.Err() == nil {
		l.evictIdle(l.maxConnections, false)
		time.Sleep(pollInterval)
	}
	return l.countConns()
}

// evictIdle closes up to maxCount connections that have been idle for minIdleTime, oldest first.
func (l *Listener) evictIdle(maxCount int, includePartialRequests bool) {
	type candidate struct {
		conn        *conn
		idleSinceNs int64
	}
	var candidates []candidate
	cutoffNs := readMonotonicNs() - int64(minIdleTime)
	l.mu.Lock()
	for c := range l.conns {
		state := c.state.Load()
		if state >= 0 && state <= cutoffNs && (includePartialRequests || !c.hasPartialRequest.Load()) {
			candidates = append(candidates, candidate{c, state})
		}
	}
	l.mu.Unlock()
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.idleSinceNs, b.idleSinceNs) })
	for _, idle := range candidates[:min(maxCount, len(candidates))] {
		idle.conn.evict(idle.idleSinceNs)
	}
}

func (l *Listener) waitForClose() {
	select {
	case <-l.connClosed:
	case <-time.After(pollInterval):
	}
}

func (l *Listener) countConns() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

func (l *Listener) removeConn(c *conn) {
	l.mu.Lock()
	delete(l.conns, c)
	l.mu.Unlock()
	select {
	case l.connClosed <- struct{}{}:
	default:
	}
}
