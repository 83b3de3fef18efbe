package proxy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	readBytes = 32 << 10
	// maxQueuedChunks is the number of chunks that one direction buffers before it stops reading.
	maxQueuedChunks = 4096
)

// dialNode connects to address on behalf of the node from. Like a TCP handshake, it waits until both directions of
// the link are open.
func (n *Network) dialNode(from, address string) (net.Conn, link, error) {
	n.mu.Lock()
	to, known := n.nodeByAddress[address]
	n.mu.Unlock()
	route := link{from, to}
	if !known {
		return nil, route, fmt.Errorf("%s is not a registered node address", address)
	}
	if !n.waitUntilOpen(n.ctx, route) || !n.waitUntilOpen(n.ctx, link{to, from}) {
		return nil, route, n.ctx.Err()
	}
	conn, err := new(net.Dialer).DialContext(n.ctx, "tcp", address)
	return conn, route, err
}

// forwardConnection copies data in both directions until one direction has delivered its EOF.
func (n *Network) forwardConnection(caller, callee net.Conn, route link) {
	ctx, cancel := context.WithCancel(n.ctx)
	var forwarders sync.WaitGroup
	forwardDirection := func(from, to net.Conn, l link) {
		queue := make(chan chunk, maxQueuedChunks)
		forwarders.Go(func() { n.readChunks(ctx, from, queue) })
		forwarders.Go(func() {
			defer cancel()
			n.writeChunks(ctx, queue, to, l)
		})
	}
	forwardDirection(caller, callee, route)
	forwardDirection(callee, caller, link{route.to, route.from})
	<-ctx.Done()
	caller.Close()
	callee.Close()
	forwarders.Wait()
}

// chunk is the data of one read, queued for delivery. A chunk without data closes the connection.
type chunk struct {
	data         []byte
	deliveryTime time.Time
}

func (n *Network) readChunks(ctx context.Context, from net.Conn, queue chan<- chunk) {
	buffer := make([]byte, readBytes)
	for {
		count, _ := from.Read(buffer)
		delay, reset := n.sampleFault()
		if reset {
			count = 0
		}
		select {
		case queue <- chunk{bytes.Clone(buffer[:count]), time.Now().Add(delay)}:
		case <-ctx.Done():
			return
		}
		if count == 0 {
			return
		}
	}
}

func (n *Network) writeChunks(ctx context.Context, queue <-chan chunk, to net.Conn, l link) {
	for {
		select {
		case p := <-queue:
			time.Sleep(time.Until(p.deliveryTime))
			if !n.waitUntilOpen(ctx, l) || len(p.data) == 0 {
				return
			}
			// A write error is ignored because data that the receiver sent before closing must still arrive. The
			// other direction closes the connection after delivering it.
			_, _ = to.Write(p.data)
		case <-ctx.Done():
			return
		}
	}
}
