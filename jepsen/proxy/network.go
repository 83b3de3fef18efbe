package proxy

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/testutil/faults"
)

const (
	// retransmitDelay is the minimum retransmission timeout of Linux.
	retransmitDelay = 200 * time.Millisecond
	// On average, one in lossesPerReset losses resets its connection.
	lossesPerReset = 4
)

type link struct{ from, to string }

// Network is the set of links between the registered nodes.
type Network struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu            sync.Mutex
	nodeByAddress map[string]string
	// cutLinks maps each cut link to a channel that Heal closes.
	cutLinks    map[link]chan struct{}
	delay       time.Duration
	lossPercent int
	random      *rand.Rand
}

// New returns a network without faults. seed determines its packet losses.
func New(seed uint64) *Network {
	ctx, cancel := context.WithCancel(context.Background())
	return &Network{
		ctx: ctx, cancel: cancel,
		nodeByAddress: map[string]string{}, cutLinks: map[link]chan struct{}{},
		random: rand.New(rand.NewPCG(seed, 0)),
	}
}

// Register records that node listens on address.
func (n *Network) Register(node, address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.nodeByAddress[address] = node
}

// StartDialProxy returns the address that the node from passes to faults.DialViaProxy.
func (n *Network) StartDialProxy(from string) (string, error) {
	return n.startListener(func(caller net.Conn) {
		address, err := faults.ReadDialRequest(caller)
		if err != nil {
			return
		}
		callee, route, err := n.dialNode(from, address)
		if writeErr := faults.WriteDialResponse(caller, err); err == nil {
			defer callee.Close()
			if writeErr == nil {
				n.forwardConnection(caller, callee, route)
			}
		}
	})
}

// StartRelay returns an address that forwards to the registered address, for programs without a configurable dialer.
// Every connection to it is attributed to the node from.
func (n *Network) StartRelay(from, address string) (string, error) {
	return n.startListener(func(caller net.Conn) {
		if callee, route, err := n.dialNode(from, address); err == nil {
			defer callee.Close()
			n.forwardConnection(caller, callee, route)
		}
	})
}

// Cut buffers the data on the link from -> to until Heal is called. The opposite direction of existing connections is
// unaffected.
func (n *Network) Cut(from, to string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cutLinks[link{from, to}] == nil {
		n.cutLinks[link{from, to}] = make(chan struct{})
	}
	return nil
}

// SetDelay delays the data on every link by delay.
func (n *Network) SetDelay(delay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delay = delay
}

// SetPacketLoss delays percent of all writes by retransmitDelay, and resets the connection for some of them.
func (n *Network) SetPacketLoss(percent int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lossPercent = percent
	return nil
}

// Heal reverts Cut, SetDelay and SetPacketLoss.
func (n *Network) Heal() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, healed := range n.cutLinks {
		close(healed)
	}
	clear(n.cutLinks)
	n.delay, n.lossPercent = 0, 0
	return nil
}

// Close closes every connection and discards its buffered data.
func (n *Network) Close() {
	n.cancel()
	n.running.Wait()
}

func (n *Network) startListener(serve func(net.Conn)) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	n.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(n.ctx, func() { conn.Close() })()
				serve(conn)
			})
		}
	})
	return listener.Addr().String(), nil
}

// sampleFault returns the delay of one write, and whether the write resets its connection.
func (n *Network) sampleFault() (delay time.Duration, reset bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lossPercent > 0 && n.random.IntN(100) < n.lossPercent {
		return n.delay + retransmitDelay, n.random.IntN(lossesPerReset) == 0
	}
	return n.delay, false
}

// waitUntilOpen waits until l is not cut. It returns false if ctx is done.
func (n *Network) waitUntilOpen(ctx context.Context, l link) bool {
	n.mu.Lock()
	healed := n.cutLinks[l]
	n.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
