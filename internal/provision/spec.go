package provision

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/config"
)

// PortsPerNode is the number of consecutive ports that a node is assigned: one each for the API, peers and gossip.
const PortsPerNode = 3

// NodeSpec is the name and network location of a new node.
type NodeSpec struct {
	Name string
	// Address is the HOST:PORT of the API. The peer port is PORT+1 and the gossip port is PORT+2.
	Address string
	// BindHost is the host to listen on. If it is empty, a node with a loopback Address listens on that address, and
	// any other node listens on every interface, which also works behind NAT.
	BindHost string
	// APIHosts are additional host names for the node's certificate, such as that of a load balancer.
	APIHosts []string
	// TLS enables TLS for the API even on a loopback address.
	TLS bool
}

// ParseNodeSpec parses NAME=HOST:PORT.
func ParseNodeSpec(text string) (NodeSpec, error) {
	name, hostPort, ok := strings.Cut(text, "=")
	if !ok {
		return NodeSpec{}, fmt.Errorf("node %q must be NAME=HOST:PORT, such as n1=10.0.0.1:7410", text)
	}
	return NodeSpec{Name: name, Address: hostPort}, nil
}

// BuildSettings validates s and returns node settings in which only the name and the addresses are set.
func (s NodeSpec) BuildSettings() (*config.Node, error) {
	if err := config.ValidateName("node name", s.Name); err != nil {
		return nil, err
	}
	advertised, err := config.ParseDialAddress(s.Name+"'s address", s.Address)
	if err != nil {
		return nil, err
	}
	if maxAPIPort := config.MaxPort - PortsPerNode + 1; advertised.Port > maxAPIPort {
		return nil, fmt.Errorf("%s's port %d is too high (maximum %d): a node also uses the next two ports",
			s.Name, advertised.Port, maxAPIPort)
	}
	if err := validateAPIHosts(s.APIHosts); err != nil {
		return nil, err
	}
	bind := config.Address{Host: s.BindHost, Port: advertised.Port}
	if advertised.IsLoopback() {
		bind.Host = cmp.Or(bind.Host, advertised.Host)
	}
	buildEndpoint := func(portOffset int) config.Endpoint {
		return config.Endpoint{
			Bind:      config.Address{Host: bind.Host, Port: bind.Port + portOffset}.String(),
			Advertise: config.Address{Host: advertised.Host, Port: advertised.Port + portOffset}.String(),
		}
	}
	node := &config.Node{
		Name:   s.Name,
		API:    config.API{Bind: bind.String(), URL: "http://" + advertised.String(), TLS: s.TLS},
		Peer:   buildEndpoint(1),
		Gossip: buildEndpoint(2),
	}
	if node.APIUsesTLS() {
		node.API.URL = "https://" + advertised.String()
	}
	return node, node.ValidateAddresses()
}

// registerNode adds spec to c.Nodes and returns its settings, unless it conflicts with another node. It may reuse the
// address of a removed node, and it replaces an entry with the same name that is not a member.
func (c *ClusterDirectory) registerNode(spec NodeSpec, isInitialMember bool) (*config.Node, error) {
	node, err := spec.BuildSettings()
	if err != nil {
		return nil, err
	}
	address, err := config.ParseDialAddress("peer address", node.Peer.Advertise)
	if err != nil {
		return nil, err
	}
	entry := NodeEntry{
		Name:          node.Name,
		URL:           node.API.URL,
		Peer:          node.Peer.Advertise,
		Gossip:        node.Gossip.Advertise,
		APIHosts:      spec.APIHosts,
		InitialMember: isInitialMember,
	}
	if !isInitialMember {
		entry.State = StateIssued
	}
	index := len(c.Nodes)
	for i, other := range c.Nodes {
		otherAddress, err := config.ParseDialAddress(other.Name+"'s peer address", other.Peer)
		portDistance := max(address.Port-otherAddress.Port, otherAddress.Port-address.Port)
		switch {
		case err != nil:
			return nil, err
		case other.Name == spec.Name && other.State != StateMember:
			index, entry.InitialMember = i, other.InitialMember
		case strings.EqualFold(other.Name, spec.Name):
			return nil, fmt.Errorf("there is already a node named %s", other.Name)
		case other.State == StateRemoved:
		case address.HasSameHost(otherAddress) && portDistance < PortsPerNode:
			return nil, fmt.Errorf("the ports of %s and %s overlap on %s: each node uses PORT, PORT+1 and PORT+2",
				other.Name, spec.Name, address.Host)
		case address.IsLoopback() != otherAddress.IsLoopback():
			return nil, fmt.Errorf("%s is on %s and %s on %s: a node on loopback cannot be reached from another host",
				other.Name, otherAddress.Host, spec.Name, address.Host)
		}
	}
	c.Nodes = slices.Replace(c.Nodes, index, min(index+1, len(c.Nodes)), entry)
	return node, nil
}

func validateAPIHosts(hosts []string) error {
	for _, host := range hosts {
		if _, err := config.ParseDialAddress("API host", net.JoinHostPort(host, "443")); err != nil {
			return fmt.Errorf("API host %q is neither a host name nor an IP address", host)
		}
	}
	return nil
}
