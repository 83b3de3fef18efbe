package localcluster

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/quorumgate/quorumgate/internal/provision"
)

const (
	loopbackHost = "127.0.0.1"
	// Linux and macOS assign ephemeral ports from 32768 upward, so an outgoing connection cannot occupy a port in
	// this range while its node is down.
	firstPort, lastPort = 12000, 32000
	// portsPerBlock is the ports of one node plus one more, on which a listener acts as the lock for the block.
	portsPerBlock      = provision.PortsPerNode + 1
	maxReserveAttempts = 200
	maxProbeAttempts   = 25
)

// ErrPortInUse is wrapped by the error for a node port on which another process listens.
var ErrPortInUse = errors.New("port in use")

// ReservePorts finds provision.PortsPerNode consecutive free loopback ports, starting at first. No other caller,
// in any process, is given these ports until lock is closed.
func ReservePorts() (first int, lock io.Closer, err error) {
	for range maxReserveAttempts {
		first = firstPort + portsPerBlock*rand.N((lastPort-firstPort)/portsPerBlock)
		if lock, err = net.Listen("tcp", joinHostPort(loopbackHost, first+portsPerBlock-1)); err != nil {
			continue
		}
		err = probePorts(joinHostPort(loopbackHost, first), joinHostPort(loopbackHost, first+1),
			joinHostPort(loopbackHost, first+2))
		if err == nil {
			return first, lock, nil
		}
		lock.Close()
	}
	return 0, nil, fmt.Errorf("found no free ports from %d to %d: %w", firstPort, lastPort, err)
}

// probePorts returns an error if one of the addresses is in use. It ignores other listen errors, because the node
// may run in a network namespace that has different addresses.
func probePorts(api, peer, gossip string) error {
	for i, address := range []string{api, peer, gossip} {
		if isGossip := i == 2; isPortInUse(address, isGossip) {
			return fmt.Errorf("%w: another process listens on %s", ErrPortInUse, address)
		}
	}
	return nil
}

// isPortInUse retries, because a process that another goroutine forked during an earlier probe holds a copy of that
// probe's socket until it calls exec.
func isPortInUse(address string, isUDP bool) bool {
	for range maxProbeAttempts {
		var socket io.Closer
		var err error
		if isUDP {
			socket, err = net.ListenPacket("udp", address)
		} else {
			socket, err = net.Listen("tcp", address)
		}
		if err == nil {
			socket.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return false
		}
		time.Sleep(pollInterval)
	}
	return true
}

func joinHostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
