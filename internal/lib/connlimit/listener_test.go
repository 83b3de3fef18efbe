package connlimit

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"
)

type testServer struct {
	*Listener
	t *testing.T
	// A request for /block sends on handlerStarted, and returns when unblock is closed.
	handlerStarted, unblock chan struct{}
}

func startServer(t *testing.T, maxConnections int) *testServer {
	inner, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{
		Listener: NewListener(inner, maxConnections, slog.New(slog.DiscardHandler)),
		t:        t, handlerStarted: make(chan struct{}), unblock: make(chan struct{}),
	}
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/block" {
			s.handlerStarted <- struct{}{}
			<-s.unblock
		}
	})}
	s.ConfigureServer(server)
	go func() { _ = server.Serve(s.Listener) }() // It returns an error when the listener closes.
	t.Cleanup(func() { server.Close() })
	return s
}

func (s *testServer) dial(text string) net.Conn {
	connection, err := net.Dial("tcp", s.Addr().String())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { connection.Close() })
	if err := connection.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		s.t.Fatal(err)
	}
	s.write(connection, text)
	return connection
}

func (s *testServer) write(connection net.Conn, text string) {
	if _, err := io.WriteString(connection, text); err != nil {
		s.t.Fatal(err)
	}
}

func (s *testServer) expectResponse(connection net.Conn) (isLast bool) {
	s.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Close
}

func (s *testServer) expectClosed(connection net.Conn) {
	s.t.Helper()
	if data, err := io.ReadAll(connection); err != nil || len(data) > 0 {
		s.t.Fatalf("expected a closed connection, actual %q and %v", data, err)
	}
}

const (
	plainRequest    = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	blockingRequest = "GET /block HTTP/1.1\r\nHost: h\r\n\r\n"
)

func TestOldestIdleConnectionIsClosedFirst(t *testing.T) {
	t.Parallel()
	s := startServer(t, 3)
	active := s.dial(blockingRequest)
	<-s.handlerStarted
	older := s.dial(plainRequest)
	s.expectResponse(older)
	s.waitUntilIdle(1)
	newer := s.dial(plainRequest)
	s.expectResponse(newer)
	s.expectResponse(s.dial(plainRequest))
	s.expectClosed(older)
	s.write(newer, plainRequest)
	s.expectResponse(newer)
	close(s.unblock)
	s.expectResponse(active)
}

// waitUntilIdle waits for the server to mark idleCount connections as idle, which it does after responding.
func (s *testServer) waitUntilIdle(idleCount int) {
	for actual := 0; actual != idleCount; time.Sleep(time.Millisecond) {
		actual = 0
		s.mu.Lock()
		for c := range s.conns {
			if c.state.Load() >= 0 {
				actual++
			}
		}
		s.mu.Unlock()
	}
}

func TestConnectionThatSendsNothingIsClosedAtTheLimit(t *testing.T) {
	t.Parallel()
	s := startServer(t, 1)
	unused := s.dial("")
	s.expectResponse(s.dial(plainRequest))
	s.expectClosed(unused)
}

func TestBusyKeepAliveConnectionDoesNotStarveANewOne(t *testing.T) {
	t.Parallel()
	s := startServer(t, 1)
	busy := s.dial(blockingRequest)
	<-s.handlerStarted
	waiting := s.dial(plainRequest)
	for !s.isFull.Load() {
		time.Sleep(time.Millisecond)
	}
	s.write(busy, plainRequest)
	close(s.unblock)
	if _, err := io.ReadAll(busy); err != nil {
		t.Fatal(err)
	}
	s.expectResponse(waiting)
}

func TestDrainServesActiveAndPartialRequests(t *testing.T) {
	t.Parallel()
	s := startServer(t, 10)
	partial, active := s.dial(plainRequest[:8]), s.dial(blockingRequest)
	<-s.handlerStarted
	idle := s.dial(plainRequest)
	s.expectResponse(idle)
	s.Close()
	openCount := make(chan int, 1)
	go func() { openCount <- s.Drain(t.Context()) }()
	s.expectClosed(idle)
	s.write(partial, plainRequest[8:])
	if !s.expectResponse(partial) {
		t.Error("keep-alive is still enabled")
	}
	close(s.unblock)
	s.expectResponse(active)
	if actual := <-openCount; actual != 0 {
		t.Errorf("%d connections are still open", actual)
	}
}

func TestConnectionWithUnreadRequestIsNotEvicted(t *testing.T) {
	inner, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{Listener: NewListener(inner, 1, slog.New(slog.DiscardHandler)), t: t}
	defer s.Close()
	s.dial("GET")
	accepted, err := s.Accept()
	if err != nil {
		t.Fatal(err)
	}
	c := accepted.(*conn)
	// The three bytes arrive together, so each read but the last leaves some unread.
	for _, expectedOpenCount := range []int{1, 1, 0} {
		if _, err := c.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		if c.evict(c.state.Load()); s.countConns() != expectedOpenCount {
			t.Fatalf("expected %d open connections, actual %d", expectedOpenCount, s.countConns())
		}
	}
}
