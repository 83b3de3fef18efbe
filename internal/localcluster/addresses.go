package localcluster

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/provision"
)

const defaultNodeCount = 3

// createDirectory creates a new cluster directory. It checks all ports before writing anything, so that a retry
// can choose other ports.
func (c *Cluster) createDirectory() (*provision.ClusterDirectory, error) {
	options := provision.InitOptions{Dir: c.Dir()}
	for i := range cmp.Or(c.options.NodeCount, defaultNodeCount) {
		spec, _, err := c.assignPorts(fmt.Sprintf("n%d", i+1), "")
		if err != nil {
			return nil, err
		}
		options.Nodes = append(options.Nodes, spec)
	}
	if err := provision.InitClusterDirectory(options); err != nil {
		return nil, err
	}
	return provision.OpenClusterDirectory(c.Dir())
}

// assignPorts assigns unused ports on host to the named node. If host is empty, it uses Options.Host.
func (c *Cluster) assignPorts(name, host string) (provision.NodeSpec, *config.Node, error) {
	if host == "" && c.options.Host != nil {
		host = c.options.Host(name)
	}
	host = cmp.Or(host, loopbackHost)
	port := c.options.BasePort + c.assignedPortBlocks*provision.PortsPerNode
	c.assignedPortBlocks++
	if c.options.BasePort == 0 {
		first, lock, err := ReservePorts()
		if err != nil {
			return provision.NodeSpec{}, nil, err
		}
		port, c.locks = first, append(c.locks, lock)
	}
	spec := provision.NodeSpec{
		Name:     name,
		Address:  joinHostPort(host, port),
		BindHost: host,
		APIHosts: c.options.APIHosts,
		TLS:      c.options.TLS,
	}
	settings, err := spec.BuildSettings()
	if err == nil {
		err = c.probeNodePorts(settings)
	}
	return spec, settings, err
}

// probeNodePorts returns an error if a port in settings is in use. It skips the check if Options.CommandPrefix is
// set, because the node may then run in its own network namespace.
func (c *Cluster) probeNodePorts(settings *config.Node) error {
	if c.options.CommandPrefix != nil {
		return nil
	}
	return probePorts(settings.API.Bind, settings.Peer.Bind, settings.Gossip.Bind)
}

func (c *Cluster) loadNode(name string) (*Node, error) {
	path := c.directory.NodeConfigPath(name)
	settings, err := config.LoadFile(path)
	if err != nil {
		return nil, err
	}
	if err := c.probeNodePorts(settings); err != nil {
		return nil, err
	}
	node := &Node{
		Name:        name,
		ConfigPath:  path,
		DataDir:     settings.DataDir,
		LogPath:     filepath.Join(filepath.Dir(path), "node.log"),
		cluster:     c,
		lastProcess: newExitedProcess(),
	}
	node.setAddresses(settings)
	c.nodes = append(c.nodes, node)
	return node, nil
}

func (n *Node) setAddresses(settings *config.Node) {
	n.URL, n.PeerAddress, n.GossipAddress = settings.API.URL, settings.Peer.Advertise, settings.Gossip.Advertise
}

// AddNode creates the directory of a node that is not an initial member. The caller must start the node and add it
// to the cluster.
func (c *Cluster) AddNode(name string) (*Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	spec, _, err := c.assignPorts(name, "")
	if err != nil {
		return nil, err
	}
	if err := c.directory.AddNode(spec); err != nil {
		return nil, err
	}
	node, err := c.loadNode(name)
	if err != nil {
		return nil, err
	}
	return node, c.createClients()
}

// ChangeAddress assigns new ports to a stopped node, on host if it is not empty, effective from the next start. It
// changes no file, so the other nodes must discover the new address through gossip.
func (n *Node) ChangeAddress(host string) error {
	if n.Running() {
		return fmt.Errorf("%s must be stopped before its address is changed", n.Name)
	}
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	_, settings, err := c.assignPorts(n.Name, host)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setAddresses(settings)
	n.addressFlags = []string{
		"--api-bind", settings.API.Bind, "--api-url", settings.API.URL,
		"--peer-bind", settings.Peer.Bind, "--peer-advertise", settings.Peer.Advertise,
		"--gossip-bind", settings.Gossip.Bind, "--gossip-advertise", settings.Gossip.Advertise,
	}
	return c.createClients()
}
