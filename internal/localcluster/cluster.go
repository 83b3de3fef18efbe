package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/provision"
)

// Cluster is a set of node processes. It is safe for concurrent use.
type Cluster struct {
	options Options
	stopped atomic.Bool
	// httpClient sends requests to one specific node, whereas a client.Client fails over between nodes.
	httpClient *http.Client
	adminToken string

	mu             sync.Mutex
	directory      *provision.ClusterDirectory
	nodes          []*Node
	gateway, admin *client.Client
	// assignedPortBlocks is the number of per-node port ranges in use, counted from Options.BasePort.
	assignedPortBlocks int
	// locks and clients are released by Stop.
	locks   []io.Closer
	clients []*client.Client
}

// Start starts every node and waits for a leader. If Options.Policy is set, it also applies the policy and waits
// until all nodes are ready. ctx bounds only the startup, not the lifetime of the nodes.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c, err := Prepare(options)
	if err != nil {
		return nil, err
	}
	if err := c.StartAll(ctx); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// Prepare creates or opens the cluster directory without starting any node. Call Stop to release it.
func Prepare(options Options) (*Cluster, error) {
	if options.Binary == "" || options.Dir == "" {
		return nil, errors.New("localcluster: Options.Binary and Options.Dir are required")
	}
	var err error
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	c := &Cluster{options: options}
	if err := c.openDirectory(); err != nil {
		c.releaseResources()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) openDirectory() (err error) {
	c.directory, err = provision.OpenClusterDirectory(c.Dir())
	if errors.Is(err, provision.ErrNoCluster) {
		c.directory, err = c.createDirectory()
	}
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(c.Dir(), ".running"))
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("the cluster in %s is already being run by another process", c.Dir())
	}
	c.locks = append(c.locks, lock)
	c.assignedPortBlocks = len(c.directory.Nodes)
	for _, entry := range c.directory.Nodes {
		if entry.State != provision.StateMember {
			continue
		}
		if _, err := c.loadNode(entry.Name); err != nil {
			return err
		}
	}
	return c.createClients()
}

// StartAll starts the nodes of a cluster from Prepare that are not running, and then waits as Start does.
func (c *Cluster) StartAll(ctx context.Context) error {
	for _, node := range c.Nodes() {
		if !node.Running() {
			if err := node.Start(); err != nil {
				return err
			}
		}
	}
	if _, err := c.WaitForLeader(ctx); err != nil || c.options.Policy == nil {
		return err
	}
	if _, err := c.EnsurePolicy(ctx, c.options.Policy); err != nil {
		return err
	}
	return c.WaitReady(ctx)
}

// Dir is the absolute path of the cluster directory.
func (c *Cluster) Dir() string { return c.options.Dir }

// Directory returns a copy of the cluster directory handle, from which tokens and keys can be read.
func (c *Cluster) Directory() *provision.ClusterDirectory {
	c.mu.Lock()
	defer c.mu.Unlock()
	directory := *c.directory
	return &directory
}

// Nodes lists every node, running or not, in the order of their creation.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Node returns the named node, or nil.
func (c *Cluster) Node(name string) *Node {
	for _, node := range c.Nodes() {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// Stop terminates all nodes at once and releases the ports. It reports the
// nodes that did not stop cleanly.
func (c *Cluster) Stop() error { return c.stopNodes((*Node).Terminate) }

// Kill is like Stop, but sends SIGKILL.
func (c *Cluster) Kill() { _ = c.stopNodes((*Node).Kill) }

func (c *Cluster) stopNodes(stop func(*Node) error) error {
	c.stopped.Store(true)
	nodes := c.Nodes()
	errs := make([]error, len(nodes))
	var waitGroup sync.WaitGroup
	for i, node := range nodes {
		waitGroup.Go(func() { errs[i] = stop(node) })
	}
	waitGroup.Wait()
	c.releaseResources()
	return errors.Join(errs...)
}

func (c *Cluster) releaseResources() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, apiClient := range c.clients {
		apiClient.Close()
	}
	if c.httpClient != nil {
		c.httpClient.CloseIdleConnections()
	}
	for _, lock := range c.locks {
		lock.Close()
	}
	c.clients, c.locks = nil, nil
}
