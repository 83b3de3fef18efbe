package transport_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/transport"
)

func TestStreamsShareOnePort(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	for _, stream := range []string{"raft", strings.Repeat("x", 255)} {
		n2.serveEcho(stream)
		conn, banner := n1.dialEcho(t, "n2", stream)
		if banner != stream+":n1" || conn.(*transport.Conn).PeerName() != "n2" {
			t.Fatalf("banner %q from %q", banner, conn.(*transport.Conn).PeerName())
		}
		sent, actual := make([]byte, 1<<20), make([]byte, 1<<20)
		rand.Read(sent)
		go func() { _, _ = conn.Write(sent) }()
		if _, err := io.ReadFull(conn, actual); err != nil || !bytes.Equal(sent, actual) {
			t.Fatalf("the echo differs (error %v)", err)
		}
	}
	if _, banner := n2.dialEcho(t, "n2", "raft"); banner != "raft:n2" {
		t.Errorf("a node that dials itself receives %q", banner)
	}
	if _, err := n1.Dial(t.Context(), "n9", "raft"); !errors.Is(err, transport.ErrUnknownNode) {
		t.Errorf("an unknown node: %v", err)
	}
}

func TestClosingListenerUnregistersStream(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	for range 2 {
		if _, err := n1.Dial(t.Context(), "n2", "raft"); !errors.Is(err, transport.ErrNoSuchStream) {
			t.Fatalf("without a listener: %v", err)
		}
		listener := n2.serveEcho("raft")
		conn, _ := n1.dialEcho(t, "n2", "raft")
		listener.Close()
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Fatalf("Accept after Close: %v", err)
		}
		_, _ = conn.Write([]byte{1})
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatalf("an accepted connection ended with its listener: %v", err)
		}
	}
}

func TestCloseEndsConnectionsAndFreesPorts(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	listener := n2.serveEcho("raft")
	conn, _ := n1.dialEcho(t, "n2", "raft")
	n2.Close()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("reading from a closed node: %v", err)
	}
	if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept: %v", err)
	}
	if _, err := n2.Dial(t.Context(), "n1", "raft"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Dial: %v", err)
	}
	openNode(t, configs[1])
}

func TestClosedPortIsDialedOnce(t *testing.T) {
	t.Parallel()
	type marker struct{}
	var dials atomic.Int32
	settings := newClusterConfigs(t, 2)[0]
	settings.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		if ctx.Value(marker{}) != nil {
			dials.Add(1)
		}
		return dialTCP(ctx, address)
	}
	_, err := openNode(t, settings).Dial(context.WithValue(t.Context(), marker{}, true), "n2", "raft")
	if !errors.Is(err, syscall.ECONNREFUSED) || dials.Load() != 1 {
		t.Fatalf("%d dials, and %v", dials.Load(), err)
	}
}

func TestDialContextDoesNotBoundConnection(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 3)
	unresponsive, err := net.Listen("tcp", configs[2].PeerBind)
	if err != nil {
		t.Fatal(err)
	}
	defer unresponsive.Close()
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	n2.serveEcho("raft")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = n1.Dial(ctx, "n3", "raft")
	if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("an unresponsive peer: %v", err)
	}
	ctx, cancel = context.WithCancel(t.Context())
	conn, err := n1.Dial(ctx, "n2", "raft")
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Errorf("the connection ended with its context: %v", err)
	}
}

func TestIdleSocketsDoNotBlockPeers(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	n2 := openNode(t, configs[1])
	n2.serveEcho("raft")
	var idle []net.Conn
	for range 300 {
		socket, err := dialTCP(t.Context(), configs[1].PeerBind)
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()
		idle = append(idle, socket)
	}
	openNode(t, configs[0]).dialEcho(t, "n2", "raft")
	for _, socket := range idle {
		_ = socket.SetReadDeadline(time.Now().Add(testTimeout))
		if _, err := socket.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("an idle socket was kept open")
		}
	}
}

func TestDialRejectsWrongNodeAtAddress(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 3)
	configs[2].PeerBind, configs[2].PeerAdvertise = configs[1].PeerBind, configs[1].PeerBind
	openNode(t, configs[2]).serveEcho("raft")
	_, err := openNode(t, configs[0]).Dial(t.Context(), "n2", "raft")
	if !errors.Is(err, transport.ErrWrongCertificate) ||
		!strings.Contains(err.Error(), `"n3" responded instead of "n2"`) {
		t.Fatal(err)
	}
}

func TestOtherClusterIsRejectedAndLoggedOnce(t *testing.T) {
	t.Parallel()
	local, other := newClusterConfigs(t, 2), newClusterConfigs(t, 2)
	other[1].PeerBind, other[1].GossipBind = local[1].PeerBind, local[1].GossipBind
	n1, otherClusterNode := openNode(t, local[0]), openNode(t, other[1])
	otherClusterNode.serveEcho("raft")
	for range 10 {
		if _, err := n1.Dial(t.Context(), "n2", "raft"); !errors.Is(err, transport.ErrWrongCertificate) {
			t.Fatal(err)
		}
	}
	waitUntil(t, "waiting for both logs", func() bool {
		return n1.countLogMatches("belongs to another cluster") > 0 &&
			otherClusterNode.countLogMatches("rejected this node's certificate") > 0
	})
	if lines := n1.countLogMatches("rejected a peer"); lines != 1 || n1.findPeer("n2").Alive {
		t.Errorf("%d log lines; peers %+v", lines, n1.Peers())
	}
}

func TestListenerVerifiesClientCertificates(t *testing.T) {
	t.Parallel()
	local, other := newClusterConfigs(t, 2), newClusterConfigs(t, 1)
	openNode(t, local[0]).serveEcho("raft")
	// This node has the correct cluster ID but trusts another CA, so only the signature is wrong.
	local[1].CA = other[0].CA
	openNode(t, local[1]).serveEcho("raft")
	localCertificates, otherCertificates := []tls.Certificate{
		local[0].Certificate,
	}, []tls.Certificate{
		other[0].Certificate,
	}
	for name, c := range map[string]struct {
		address      string
		certificates []tls.Certificate
		maxVersion   uint16
		accepted     bool
	}{
		"a member":        {local[0].PeerBind, localCertificates, 0, true},
		"no certificate":  {local[0].PeerBind, nil, 0, false},
		"another cluster": {local[0].PeerBind, otherCertificates, 0, false},
		"TLS 1.2":         {local[0].PeerBind, localCertificates, tls.VersionTLS12, false},
		"another CA":      {local[1].PeerBind, localCertificates, 0, false},
	} {
		conn, err := tls.Dial(
			"tcp",
			c.address,
			&tls.Config{InsecureSkipVerify: true, Certificates: c.certificates, MaxVersion: c.maxVersion},
		)
		if err == nil {
			_, _ = conn.Write([]byte("\x04raft"))
			_, err = conn.Read(make([]byte, 1))
			conn.Close()
		}
		if (err == nil) != c.accepted {
			t.Errorf("%s: error %v", name, err)
		}
	}
}

func TestOpenReportsPortInUse(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	openNode(t, configs[0])
	samePeer, sameGossip := configs[1], configs[1]
	samePeer.PeerBind, sameGossip.GossipBind = configs[0].PeerBind, configs[0].GossipBind
	for purpose, settings := range map[string]transport.Config{"peers": samePeer, "gossip": sameGossip} {
		_, err := transport.Open(settings)
		if err == nil || !strings.Contains(err.Error(), purpose) || !strings.Contains(err.Error(), "port is in use") {
			t.Errorf("%s: %v", purpose, err)
		}
	}
	// A failed Open releases its ports.
	openNode(t, configs[1])
}
