package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/testutil/faults"
)

// quietPeriod is how long a test waits to confirm that nothing arrives.
const quietPeriod = 100 * time.Millisecond

// nodePair is node a with its dial proxy, and node b with its listener.
type nodePair struct {
	*Network
	proxyAddress string
	listener     net.Listener
}

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPair(t *testing.T) nodePair {
	n := New(1)
	t.Cleanup(n.Close)
	p := nodePair{n, requireValue(n.StartDialProxy("a")), requireValue(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { p.listener.Close() })
	n.Register("b", p.listener.Addr().String())
	return p
}

func (p nodePair) dial(ctx context.Context) (net.Conn, error) {
	return faults.DialViaProxy(ctx, p.proxyAddress, p.listener.Addr().String())
}

func (p nodePair) openConnection(t *testing.T) (a, b net.Conn) {
	a, b = requireValue(p.dial(t.Context())), requireValue(p.listener.Accept())
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func readWithin(conn net.Conn, timeout time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(timeout))
	text, err := io.ReadAll(io.LimitReader(conn, 4))
	return string(text), err
}

func TestCutBuffersOneDirectionUntilHeal(t *testing.T) {
	p := newPair(t)
	a, b := p.openConnection(t)
	_ = p.Cut("a", "b")
	requireValue(io.WriteString(a, "hi"))
	requireValue(io.WriteString(b, "back"))
	if text, err := readWithin(a, time.Minute); text != "back" {
		t.Fatalf("the open direction gave %q, %v", text, err)
	}
	a.Close()
	if text, err := readWithin(b, quietPeriod); text != "" || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the cut direction gave %q, %v", text, err)
	}
	_ = p.Heal()
	if text, err := readWithin(b, time.Minute); text != "hi" || err != nil {
		t.Fatalf("after healing: %q, %v", text, err)
	}
}

func TestDelayAndLossAddLatency(t *testing.T) {
	for minDelay, degrade := range map[time.Duration]func(*Network){
		quietPeriod:     func(n *Network) { n.SetDelay(quietPeriod) },
		retransmitDelay: func(n *Network) { _ = n.SetPacketLoss(100) },
	} {
		p := newPair(t)
		a, b := p.openConnection(t)
		degrade(p.Network)
		sent := time.Now()
		requireValue(io.WriteString(a, "late"))
		if _, err := readWithin(b, time.Minute); err != nil || time.Since(sent) < minDelay {
			t.Errorf("%v after %v, expected at least %v", err, time.Since(sent), minDelay)
		}
	}
}

func TestDialFailsForClosedPortAndTimesOutForCutLink(t *testing.T) {
	p := newPair(t)
	p.listener.Close()
	if _, err := p.dial(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialing a closed port: %v", err)
	}
	_ = p.Cut("b", "a")
	ctx, cancel := context.WithTimeout(t.Context(), quietPeriod)
	defer cancel()
	if _, err := p.dial(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("dialing across a cut: %v", err)
	}
}

func TestOnlyRegisteredAddressesAreDialed(t *testing.T) {
	unregistered := requireValue(net.Listen("tcp", "127.0.0.1:0"))
	defer unregistered.Close()
	conn, err := faults.DialViaProxy(t.Context(), newPair(t).proxyAddress, unregistered.Addr().String())
	if err == nil {
		conn.Close()
		t.Error("the proxy connected to an unregistered address")
	}
}
