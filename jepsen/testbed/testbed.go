package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/testutil/faults"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/netns"
	"github.com/quorumgate/quorumgate/jepsen/proxy"
	"github.com/quorumgate/quorumgate/jepsen/workload"
)

const (
	// InitialNodeCount is the number of nodes that a testbed starts with.
	InitialNodeCount = 3
	// MaxNodeCount is the maximum number of members.
	MaxNodeCount = 5

	// namespacePort is always free, because nothing else runs in a node's namespace.
	namespacePort = 7410
)

// Network is the set of link faults that both proxies and namespaces support.
type Network interface {
	Cut(from, to string) error
	SetPacketLoss(percent int) error
	Heal() error
}

// Options describes a testbed.
type Options struct {
	// Binary must have been built with the tag `faults`.
	Binary, Dir string
	// PreviousBinary, if set, is the release on which the initial members start. It needs the same tag.
	PreviousBinary string
	Seed           uint64
	Policy         []byte
	// SnapshotBytes is the nodes' setting of that name, or 0 for its default.
	SnapshotBytes int
	Sabotage      faults.InjectedBug
	// Namespaces, if set, must exist, and this process must run in their hub. Otherwise the nodes connect through
	// proxies.
	Namespaces *netns.Network
	Recorder   *history.Recorder
	// Timeout bounds each wait for the cluster. The default is DefaultTimeout.
	Timeout time.Duration
}

// Testbed is a running cluster.
type Testbed struct {
	Options
	Cluster *localcluster.Cluster
	API     *workload.API
	Network Network
	// Proxies equals Network, or is nil if the testbed uses namespaces.
	Proxies *proxy.Network

	settings map[string]faults.Settings
	// shouldRun is true for the nodes that were started and not stopped since.
	shouldRun map[string]bool
	// outdated is true for the nodes on which PreviousBinary is installed.
	outdated map[string]bool

	mu      sync.Mutex
	members []string
}

// Start starts a testbed and waits until every initial member is ready.
func Start(ctx context.Context, options Options) (*Testbed, error) {
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	t := &Testbed{
		Options:   options,
		settings:  map[string]faults.Settings{},
		shouldRun: map[string]bool{},
		outdated:  map[string]bool{},
	}
	if err := t.startCluster(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Testbed) startCluster(ctx context.Context) (err error) {
	if t.Dir, err = filepath.Abs(t.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(t.Dir, "faults"), 0o755); err != nil {
		return err
	}
	options := localcluster.Options{
		Binary: t.Binary, Dir: filepath.Join(t.Dir, "cluster"), NodeCount: InitialNodeCount, Policy: t.Policy,
		Env: func(node string) []string { return []string{faults.SettingsEnvVar + "=" + t.settingsPath(node)} },
	}
	if t.SnapshotBytes > 0 {
		options.ServeFlags = []string{"--snapshot-bytes", strconv.Itoa(t.SnapshotBytes)}
	}
	if t.Namespaces != nil {
		t.Network = t.Namespaces
		options.Host, options.BasePort = netns.FormatHostAddress, namespacePort
		options.CommandPrefix = t.Namespaces.BuildCommandPrefix
	} else {
		t.Proxies = proxy.New(t.Seed)
		t.Network = t.Proxies
	}
	if t.Cluster, err = localcluster.Prepare(options); err != nil {
		return err
	}
	for _, node := range t.Cluster.Nodes() {
		if err := t.configureNode(node); err != nil {
			return err
		}
		t.members, t.shouldRun[node.Name] = append(t.members, node.Name), true
		if t.PreviousBinary != "" {
			t.InstallPreviousRelease(node.Name)
		}
	}
	token, tokenErr := t.Cluster.Directory().ReadAdminToken()
	ca, caErr := t.Cluster.Directory().ReadCAPool()
	if err := errors.Join(tokenErr, caErr); err != nil {
		return err
	}
	t.API = workload.NewAPI(token, ca)
	return t.Cluster.StartAll(ctx)
}

// configureNode writes a new node's fault settings and connects it to the proxy network, if there is one.
func (t *Testbed) configureNode(node *localcluster.Node) (err error) {
	var proxyAddress string
	if t.Proxies != nil {
		t.Proxies.Register(node.Name, node.PeerAddress)
		if proxyAddress, err = t.Proxies.StartDialProxy(node.Name); err != nil {
			return err
		}
	}
	return t.UpdateFaults(node.Name, func(s *faults.Settings) { s.Proxy, s.InjectedBug = proxyAddress, t.Sabotage })
}

// Close kills every node and reverts the network faults.
func (t *Testbed) Close() error {
	if t.Cluster != nil {
		t.Cluster.Kill()
	}
	if t.API != nil {
		t.API.Close()
	}
	if t.Proxies != nil {
		t.Proxies.Close()
	} else if t.Network != nil {
		return t.Network.Heal()
	}
	return nil
}

// settingsPath returns the path of the file from which node reads its fault settings.
func (t *Testbed) settingsPath(node string) string {
	return filepath.Join(t.Dir, "faults", node+".json")
}

// UpdateFaults applies edit to the fault settings of node, which control its clock and disk.
func (t *Testbed) UpdateFaults(node string, edit func(*faults.Settings)) error {
	settings := t.settings[node]
	edit(&settings)
	t.settings[node] = settings
	return settings.Write(t.settingsPath(node))
}

// Members lists the nodes that belong to the cluster, running or not.
func (t *Testbed) Members() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.members)
}

// ListEndpoints returns the name and API URL of each member.
func (t *Testbed) ListEndpoints() []workload.Node {
	var nodes []workload.Node
	for _, name := range t.Members() {
		nodes = append(nodes, workload.Node{Name: name, URL: t.Cluster.Node(name).URL})
	}
	return nodes
}

// StartNewMember starts a node without data, adds it to Members and returns its name. The caller must add it to the
// Raft configuration.
func (t *Testbed) StartNewMember() (string, error) {
	var name string
	for i := 1; name == "" || slices.Contains(t.Members(), name); i++ {
		name = fmt.Sprintf("n%d", i)
	}
	if t.Cluster.Node(name) == nil {
		node, err := t.Cluster.AddNode(name)
		if err == nil {
			err = t.configureNode(node)
		}
		if err != nil {
			return "", err
		}
	}
	t.mu.Lock()
	t.members = append(t.members, name)
	t.mu.Unlock()
	return name, t.Restart(name)
}

// DiscardMember wipes a node that the cluster has removed, and deletes it from Members.
func (t *Testbed) DiscardMember(name string) error {
	t.mu.Lock()
	t.members = slices.DeleteFunc(t.members, func(member string) bool { return member == name })
	t.mu.Unlock()
	return t.Wipe(name)
}
