package cluster

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/transport"
)

var signingKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, ed25519.SeedSize))

// testCluster runs nodes in this process, with real data directories and loopback TCP, for
// tests that need a node's internals. Package e2e tests separate processes.
type testCluster struct {
	t         *testing.T
	directory string
	names     []string
	configure func(*Options)

	mu    sync.Mutex
	nodes map[string]*Node
	// listeners is keyed by node and stream.
	listeners map[[2]string]net.Listener
	isolated  map[string]bool
	conns     map[string][]net.Conn
	nextID    int
}

func startCluster(t *testing.T, configure func(*Options)) *testCluster {
	t.Parallel()
	c := &testCluster{
		t:         t,
		directory: t.TempDir(),
		names:     []string{"n1", "n2", "n3"},
		configure: configure,
		nodes:     map[string]*Node{},
		listeners: map[[2]string]net.Listener{},
		isolated:  map[string]bool{},
		conns:     map[string][]net.Conn{},
	}
	t.Cleanup(func() {
		for _, name := range c.names {
			c.stopNode(name)
		}
	})
	for _, name := range c.names {
		c.startNode(name)
	}
	const policyText = "version: 1\nidempotency_window: 1h\n" +
		"tiers: [{name: free, limits: [{name: base, capacity: 1000000, refill: 1/365d}]}]"
	envelope, err := policy.Sign([]byte(policyText), signingKey)
	if err != nil {
		t.Fatal(err)
	}
	c.waitUntil("a policy is active", func() bool {
		result, err := c.findNode("n1").SubmitChange(&fsm.Change{Kind: fsm.SetPolicy, Envelope: envelope})
		return err == nil && result.Status == fsm.Done
	})
	c.awaitAgreement()
	return c
}

func (c *testCluster) startNode(name string) *Node {
	c.t.Helper()
	directory := filepath.Join(c.directory, name)
	logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", name)
	network := &testNetwork{c, name}
	records, err := ledger.Open(ledger.Options{
		Directory: filepath.Join(directory, "ledger"), Origin: "test", Node: name, Key: signingKey, Logger: logger,
		Peers: func() []string { return c.names },
		Dial:  func(ctx context.Context, node string) (net.Conn, error) { return network.Dial(ctx, node, "ledger") },
	})
	if err != nil {
		c.t.Fatal(err)
	}
	go records.Serve(network.Listen("ledger"))
	options := Options{
		Name:                   name,
		DataDir:                directory,
		InitialMembers:         c.names,
		PolicyKeys:             []ed25519.PublicKey{signingKey.Public().(ed25519.PublicKey)},
		Level:                  fsm.MaxLevel,
		ElectionTimeout:        300 * time.Millisecond,
		ProposalTimeout:        2 * time.Second,
		SnapshotThresholdBytes: 1 << 30,
		Ledger:                 records,
		Network:                network,
		Clock:                  SystemClock{},
		Logger:                 logger,
	}
	if c.configure != nil {
		c.configure(&options)
	}
	node, err := Open(options)
	if err != nil {
		c.t.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[name] = node
	return node
}

func (c *testCluster) stopNode(name string) {
	c.mu.Lock()
	node := c.nodes[name]
	delete(c.nodes, name)
	c.mu.Unlock()
	if node == nil {
		return
	}
	if err := errors.Join(node.Close(), node.options.Ledger.Close()); err != nil {
		c.t.Logf("stopping %s: %v", name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, listener := range c.listeners {
		if key[0] == name {
			_ = listener.Close()
			delete(c.listeners, key)
		}
	}
}

func (c *testCluster) findNode(name string) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

// setIsolated starts or ends a partition of the named node. Dials across it block.
func (c *testCluster) setIsolated(name string, isolated bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated[name] = isolated
	for _, conn := range c.conns[name] {
		_ = conn.Close()
	}
	c.conns[name] = nil
}

func (c *testCluster) waitUntil(description string, condition func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// awaitLeader waits until a node other than excludedName is the leader.
func (c *testCluster) awaitLeader(excludedName string) (leader *Node) {
	c.t.Helper()
	c.waitUntil("a leader is elected", func() bool {
		for _, name := range c.names {
			if node := c.findNode(name); name != excludedName && node != nil && node.router.loadRoute().isLocal() {
				leader = node
			}
		}
		return leader != nil
	})
	return leader
}

func (c *testCluster) findFollower() *Node {
	if c.awaitLeader("").options.Name == "n3" {
		return c.findNode("n2")
	}
	return c.findNode("n3")
}

// awaitAgreement waits until all nodes are ready, with equal state digests at the same index.
func (c *testCluster) awaitAgreement() {
	c.t.Helper()
	c.waitUntil("all nodes are ready and agree", func() bool {
		nodes := c.awaitLeader("").FetchStatus(c.t.Context(), StatusOptions{Digest: true}).Nodes
		for _, node := range nodes {
			if !node.Ready || node.StateIndex != nodes[0].StateIndex {
				return false
			}
			if node.StateDigest != nodes[0].StateDigest {
				c.t.Fatalf("the states differ at index %d", node.StateIndex)
			}
		}
		return len(nodes) == len(c.names)
	})
}

// newProposalBuilder returns a Submit callback for a request with a new ID and a cost of 1.
func (c *testCluster) newProposalBuilder() func(*fsm.View) fsm.Proposal {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextID++
	request := fsm.Request{
		Tenant:    fsm.ComputeDigest("t"),
		Scope:     fsm.ComputeScopeDigest("t", ""),
		ID:        fsm.ComputeDigest(fmt.Sprint(c.nextID)),
		CostUnits: 1,
	}
	return func(view *fsm.View) fsm.Proposal {
		proposal := fsm.NewProposal(view, 1)
		proposal.AddRequest(&request)
		return proposal
	}
}

// consumeUnit submits a request to node until it passes, and returns the total units consumed.
func (c *testCluster) consumeUnit(node *Node) int64 {
	c.t.Helper()
	var submitted SubmitResult
	buildProposal := c.newProposalBuilder()
	c.waitUntil("a request passes", func() bool {
		var err error
		submitted, err = node.Submit(node.NewDeadline(), buildProposal)
		return err == nil && submitted.Results[0].Status == fsm.Passed
	})
	return 1_000_000 - submitted.Results[0].RemainingMilli/1000
}

type testNetwork struct {
	cluster *testCluster
	name    string
}

func (n *testNetwork) Peers() []transport.Peer { return nil }

// Access control needs the certificates of package transport, and is tested with separate processes.
func (n *testNetwork) SetAccessFilter(transport.AccessFilter) {}
func (n *testNetwork) CloseDenied()                           {}

func (n *testNetwork) Listen(stream string) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		n.cluster.t.Errorf("listening: %v", err)
	}
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	key := [2]string{n.name, stream}
	n.cluster.listeners[key] = listener
	return &testListener{listener, n.cluster, key}
}

// testListener unregisters itself on Close, since another test may reuse its port.
type testListener struct {
	net.Listener
	cluster *testCluster
	key     [2]string
}

func (l *testListener) Close() error {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	if l.cluster.listeners[l.key] == l.Listener {
		delete(l.cluster.listeners, l.key)
	}
	return l.Listener.Close()
}

func (n *testNetwork) Dial(ctx context.Context, node, stream string) (net.Conn, error) {
	c := n.cluster
	for {
		c.mu.Lock()
		if !c.isolated[n.name] && !c.isolated[node] || node == n.name {
			break
		}
		c.mu.Unlock()
		if !sleep.For(ctx, 10*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	defer c.mu.Unlock()
	listener := c.listeners[[2]string{node, stream}]
	if listener == nil {
		return nil, syscall.ECONNREFUSED
	}
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err == nil {
		c.conns[n.name], c.conns[node] = append(c.conns[n.name], conn), append(c.conns[node], conn)
	}
	return conn, err
}
