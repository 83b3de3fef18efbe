package provision

import (
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/lib/textfile"
	"github.com/quorumgate/quorumgate/internal/pki"
)

// ErrNoCluster is wrapped by the error of OpenClusterDirectory if the directory has no cluster.yaml.
var ErrNoCluster = errors.New("no cluster")

// ClusterDirectory is an operator's cluster directory, and the schema of its cluster.yaml. Keys and tokens are
// read on demand, so a copy of the directory needs to contain only those that its user is allowed to have.
type ClusterDirectory struct {
	Dir   string      `yaml:"-"`
	ID    string      `yaml:"cluster_id"`
	Nodes []NodeEntry `yaml:"nodes"`
	// Tokens are the API tokens that a node created by AddNode accepts until it has replicated the cluster's
	// tokens.
	Tokens []config.Token `yaml:"tokens"`
}

// MembershipState is a node's membership as of the last `member` command that used this directory. The running
// cluster is authoritative.
type MembershipState string

// Values of MembershipState.
const (
	// StateMember is a node that belongs to the cluster.
	StateMember MembershipState = ""
	// StateIssued is a node that has a directory but has not been added to the cluster.
	StateIssued MembershipState = "issued"
	// StateRemoved is a former member. It stays listed because new nodes need the names of all initial members.
	StateRemoved MembershipState = "removed"
)

// NodeEntry is a node for which a node directory has been generated.
type NodeEntry struct {
	Name          string          `yaml:"name"`
	URL           string          `yaml:"url"`
	Peer          string          `yaml:"peer"`
	Gossip        string          `yaml:"gossip"`
	APIHosts      []string        `yaml:"api_hosts,omitempty"`
	InitialMember bool            `yaml:"founder,omitempty"`
	State         MembershipState `yaml:"standing,omitempty"`
}

// OpenClusterDirectory reads cluster.yaml from dir, which InitClusterDirectory created.
func OpenClusterDirectory(dir string) (*ClusterDirectory, error) {
	var c ClusterDirectory
	path := filepath.Join(dir, clusterFile)
	err := textfile.ReadYAML(path, &c)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(
			"%w in %s (it has no %s): create one with `quorumgate dev` or `quorumgate init`, "+
				"or pass its directory with --cluster",
			ErrNoCluster,
			dir,
			clusterFile,
		)
	}
	if err != nil {
		return nil, err
	}
	if len(c.URLs()) == 0 {
		return nil, fmt.Errorf("%s lists no members", path)
	}
	for _, node := range c.Nodes {
		if err := config.ValidateName("node name", node.Name); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	c.Dir = dir
	return &c, nil
}

func (c *ClusterDirectory) resolvePath(name string) string { return filepath.Join(c.Dir, name) }

// URLs lists the members' API URLs.
func (c *ClusterDirectory) URLs() []string {
	var urls []string
	for _, node := range c.Nodes {
		if node.State == StateMember {
			urls = append(urls, node.URL)
		}
	}
	return urls
}

// NodeConfigPath is the path of the named node's settings file.
func (c *ClusterDirectory) NodeConfigPath(name string) string {
	return filepath.Join(c.Dir, name, nodeConfigFile)
}

// TokenPath is the path of the file that contains the named token's secret.
func (c *ClusterDirectory) TokenPath(name string) string { return c.resolvePath(name + tokenSuffix) }

// ReadAdminToken returns the secret of the token named "admin", which may call the whole API.
func (c *ClusterDirectory) ReadAdminToken() (string, error) { return c.ReadToken(config.RoleAdmin) }

// ReadGatewayToken returns the secret of the token named "gateway", which may request decisions.
func (c *ClusterDirectory) ReadGatewayToken() (string, error) { return c.ReadToken(config.RoleGateway) }

// ReadToken returns the secret of the named token.
func (c *ClusterDirectory) ReadToken(name string) (string, error) {
	return readToken(name, c.TokenPath(name))
}

func readToken(name, path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("reading the %s token: %w", name, err)
	}
	fields := strings.Fields(string(text))
	if len(fields) != 1 {
		return "", fmt.Errorf("%s must contain exactly one token", path)
	}
	return fields[0], nil
}

// ReadCAPool returns the CA certificates that verify the nodes' certificates.
func (c *ClusterDirectory) ReadCAPool() (*x509.CertPool, error) {
	authorities, err := pki.ReadCertificates(c.resolvePath(caFile))
	return pki.NewCertPool(authorities), err
}

// ReadPolicyKey returns the key that signs policies. The error wraps fs.ErrNotExist if the key is not stored in
// this directory.
func (c *ClusterDirectory) ReadPolicyKey() (ed25519.PrivateKey, error) {
	return pki.ReadPolicyKey(c.resolvePath(policyKeyFile))
}

// ReadLedgerPublicKey returns the key that verifies the nodes' evidence.
func (c *ClusterDirectory) ReadLedgerPublicKey() (ed25519.PublicKey, error) {
	return pki.ReadLedgerPublicKey(c.resolvePath(ledgerPubkeyFile))
}

// ReadPolicyPublicKeys returns the keys with which the nodes verify policy signatures.
func (c *ClusterDirectory) ReadPolicyPublicKeys() ([]ed25519.PublicKey, error) {
	return pki.ReadPolicyPublicKeys(c.resolvePath(policyPubkeyFile))
}
