package transport_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/provision"
	"github.com/quorumgate/quorumgate/transport"
)

const testTimeout = 60 * time.Second

// reserveAddresses returns addresses that no other test uses.
func reserveAddresses(t *testing.T) (peer, gossip string) {
	t.Helper()
	port, lock, err := localcluster.ReservePorts()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lock.Close() })
	return fmt.Sprintf("127.0.0.1:%d", port+1), fmt.Sprintf("127.0.0.1:%d", port+2)
}

// newClusterConfigs returns the settings of nodes n1, n2 and so on, with each other as seeds.
func newClusterConfigs(t *testing.T, size int) []transport.Config {
	t.Helper()
	options := provision.InitOptions{Dir: t.TempDir()}
	var seeds []transport.Seed
	for i := range size {
		seed := transport.Seed{Name: fmt.Sprintf("n%d", i+1)}
		seed.Peer, seed.Gossip = reserveAddresses(t)
		seeds = append(seeds, seed)
		options.Nodes = append(
			options.Nodes,
			provision.NodeSpec{Name: seed.Name, Address: fmt.Sprintf("127.0.0.1:%d", 1+3*i)},
		)
	}
	if err := provision.InitClusterDirectory(options); err != nil {
		t.Fatal(err)
	}
	var configs []transport.Config
	for _, seed := range seeds {
		node, err := config.LoadFile(options.Dir + "/" + seed.Name + "/config.yaml")
		if err != nil {
			t.Fatal(err)
		}
		secrets, err := node.LoadSecrets()
		if err != nil {
			t.Fatal(err)
		}
		configs = append(configs, transport.Config{
			Name: seed.Name, ClusterID: node.ClusterID, APIURL: "url-of-" + seed.Name,
			PeerBind: seed.Peer, GossipBind: seed.Gossip, Seeds: seeds,
			Keys: transport.Keys{Certificate: secrets.Certificate, CA: secrets.CA, GossipKeys: secrets.GossipKeys},
		})
	}
	return configs
}

type testNode struct {
	*transport.Network
	mu  sync.Mutex
	log bytes.Buffer
}

func (n *testNode) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *testNode) countLogMatches(text string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Count(n.log.String(), text)
}

func openNode(t *testing.T, settings transport.Config) *testNode {
	t.Helper()
	node := &testNode{}
	settings.Logger = slog.New(slog.NewTextHandler(node, nil))
	var err error
	if node.Network, err = transport.Open(settings); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		node.Close()
		if t.Failed() {
			node.mu.Lock()
			defer node.mu.Unlock()
			t.Logf("%s:\n%s", settings.Name, &node.log)
		}
	})
	return node
}

// serveEcho writes the stream name and the client's name to each connection, and then echoes.
func (n *testNode) serveEcho(stream string) net.Listener {
	listener := n.Listen(stream)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				fmt.Fprintf(conn, "%s:%s\n", stream, conn.(*transport.Conn).PeerName())
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener
}

func (n *testNode) dialEcho(t *testing.T, peer, stream string) (conn net.Conn, banner string) {
	t.Helper()
	conn, err := n.Dial(t.Context(), peer, stream)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err := fmt.Fscanln(conn, &banner); err != nil {
		t.Fatal(err)
	}
	return conn, banner
}

func (n *testNode) findPeer(name string) transport.Peer {
	for _, peer := range n.Peers() {
		if peer.Name == name {
			return peer
		}
	}
	return transport.Peer{}
}

func (n *testNode) waitForPeer(t *testing.T, other transport.Config) {
	t.Helper()
	waitUntil(t, "finding "+other.Name, func() bool {
		peer := n.findPeer(other.Name)
		return peer.Alive && peer.APIURL == other.APIURL
	})
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out %s", description)
		}
	}
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
