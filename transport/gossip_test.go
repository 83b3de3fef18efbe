package transport_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/transport"
)

// listenPacketSink returns a UDP socket that never responds, and its address.
func listenPacketSink(t *testing.T) (net.PacketConn, string) {
	t.Helper()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return socket, socket.LocalAddr().String()
}

func TestNewNodeIsDiscoveredThroughOneSeed(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 3)
	seeds := configs[0].Seeds
	configs[0].Seeds, configs[1].Seeds, configs[2].Seeds = seeds[:2], seeds[:2], seeds[:1]
	// The new node starts before its only seed.
	n3, n2 := openNode(t, configs[2]), openNode(t, configs[1])
	n3.serveEcho("raft")
	openNode(t, configs[0])
	n2.waitForPeer(t, configs[2])
	n3.waitForPeer(t, configs[1])
	n2.dialEcho(t, "n3", "raft")
}

func TestNodeIsRediscoveredAfterAddressChange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ blockPackets, declaredDead bool }{
		"immediately":                {},
		"after being declared dead":  {declaredDead: true},
		"with gossip's port blocked": {blockPackets: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			configs := newClusterConfigs(t, 2)
			if c.blockPackets {
				_, sinkAddress := listenPacketSink(t)
				configs[0].GossipAdvertise, configs[1].GossipAdvertise = sinkAddress, sinkAddress
			}
			n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
			n1.waitForPeer(t, configs[1])
			n2.Close()
			if c.declaredDead {
				waitUntil(t, "waiting for n2 to be declared dead", func() bool { return !n1.findPeer("n2").Alive })
				if actual := n1.findPeer("n2").PeerAddress; actual != configs[1].PeerBind {
					t.Fatalf("a dead node's address became %q", actual)
				}
			}
			moved := configs[1]
			moved.PeerBind, moved.GossipBind = reserveAddresses(t)
			moved.APIURL = "elsewhere"
			openNode(t, moved).serveEcho("raft")
			n1.waitForPeer(t, moved)
			n1.dialEcho(t, "n2", "raft")

			// After a restart n1 has only a stale seed, so n2 must initiate the connection.
			n1.Close()
			n1 = openNode(t, configs[0])
			n1.waitForPeer(t, moved)
			n1.dialEcho(t, "n2", "raft")
		})
	}
}

func TestDialFallsBackToSeedAddress(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	configs[1].PeerAdvertise, _ = reserveAddresses(t)
	n1 := openNode(t, configs[0])
	openNode(t, configs[1]).serveEcho("raft")
	n1.waitForPeer(t, configs[1])
	if actual := n1.findPeer("n2").PeerAddress; actual != configs[1].PeerAdvertise {
		t.Fatalf("n2's peer address is %s, expected the advertised one", actual)
	}
	n1.dialEcho(t, "n2", "raft")
}

func TestDialIgnoresGossipLiveness(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	configs[1].GossipKeys = [][]byte{bytes.Repeat([]byte{7}, 32)}
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	n2.serveEcho("raft")
	waitUntil(t, "waiting for gossip to fail", func() bool { return n1.countLogMatches("decrypt") > 0 })
	n1.dialEcho(t, "n2", "raft")
	if n1.findPeer("n2").Alive {
		t.Error("gossip was accepted under another key")
	}
}

func TestHostNamesArePreservedAndResolutionIsRetried(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	useHostName := strings.NewReplacer("127.0.0.1", "localhost").Replace
	packets, sinkAddress := listenPacketSink(t)
	var resolves atomic.Bool
	var failures atomic.Int32
	for i := range configs {
		configs[0].Seeds[i].Peer = useHostName(configs[i].PeerBind)
		configs[i].PeerAdvertise = useHostName(configs[i].PeerBind)
		configs[i].GossipAdvertise = useHostName(sinkAddress)
		configs[i].Dial = func(ctx context.Context, address string) (net.Conn, error) {
			if !resolves.Load() || !strings.HasPrefix(address, "localhost:") {
				failures.Add(1)
				return nil, errors.New("no such host")
			}
			return dialTCP(ctx, address)
		}
	}
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	n2.serveEcho("raft")
	waitUntil(t, "waiting for retries", func() bool { return failures.Load() >= 4 })
	if n1.findPeer("n2").Alive {
		t.Fatal("a connection bypassed Config.Dial")
	}
	resolves.Store(true)
	n1.waitForPeer(t, configs[1])
	n1.dialEcho(t, "n2", "raft")
	expected := transport.Peer{
		Name:          "n2",
		PeerAddress:   configs[1].PeerAdvertise,
		GossipAddress: useHostName(sinkAddress),
		APIURL:        "url-of-n2",
		Alive:         true,
	}
	if actual := n1.findPeer("n2"); actual != expected {
		t.Errorf("actual %+v, expected %+v", actual, expected)
	}

	packet := make([]byte, 1<<16)
	_ = packets.SetReadDeadline(time.Now().Add(testTimeout))
	size, _, err := packets.ReadFrom(packet)
	if err != nil {
		t.Fatalf("no packet condition the host name: %v", err)
	}
	if packet = packet[:size]; !bytes.Contains(packet, []byte(configs[0].ClusterID)) {
		t.Errorf("the packet has no cluster label: %q", packet)
	}
}

func TestSetKeysReplacesGossipKeys(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	old, next := configs[0].GossipKeys[0], bytes.Repeat([]byte{7}, 32)
	configs[1].GossipKeys = [][]byte{next}
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	waitUntil(t, "waiting for gossip to fail", func() bool { return n1.countLogMatches("decrypt") > 0 })
	setGossipKeys := func(gossipKeys ...[]byte) {
		keys := configs[0].Keys
		keys.GossipKeys = gossipKeys
		if err := n1.SetKeys(keys); err != nil {
			t.Fatal(err)
		}
	}
	setGossipKeys(next, old)
	n1.waitForPeer(t, configs[1])
	n2.waitForPeer(t, configs[0])
	failures := n1.countLogMatches("decrypt") + n2.countLogMatches("decrypt")
	setGossipKeys(old)
	waitUntil(t, "waiting for the dropped key to fail", func() bool {
		return n1.countLogMatches("decrypt")+n2.countLogMatches("decrypt") > failures || !n1.findPeer("n2").Alive
	})
}
