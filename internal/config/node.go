package config

import (
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/pki"
)

// Node holds the settings of one node.
type Node struct {
	Name      string   `yaml:"name"`
	ClusterID string   `yaml:"cluster_id"`
	DataDir   string   `yaml:"data_dir"`
	API       API      `yaml:"api"`
	Peer      Endpoint `yaml:"peer"`
	Gossip    Endpoint `yaml:"gossip"`
	// InitialMembers are the nodes that bootstrap the cluster. The list is the same on every node, including those
	// that join later.
	InitialMembers []Seed `yaml:"founders"`
	// Contacts are additional nodes to contact at startup, so that a new node finds the cluster even after all
	// initial members have been replaced.
	Contacts []Seed  `yaml:"contacts,omitempty"`
	Tokens   []Token `yaml:"tokens"`

	ElectionTimeout time.Duration `yaml:"election_timeout,omitempty"`
	// Deadline is how long a request may wait for its verdict.
	Deadline time.Duration `yaml:"deadline,omitempty"`
	// ShutdownTimeout is how long a stopping node waits for in-flight requests.
	ShutdownTimeout time.Duration `yaml:"shutdown_timeout,omitempty"`
	// SnapshotBytes is the minimum growth of the Raft log between two snapshots.
	SnapshotBytes int64      `yaml:"snapshot_bytes,omitempty"`
	LogLevel      slog.Level `yaml:"log_level,omitempty"`
	Evidence      Evidence   `yaml:"evidence,omitempty"`

	CAFile           string `yaml:"ca_file,omitempty"`
	CertFile         string `yaml:"cert_file,omitempty"`
	KeyFile          string `yaml:"key_file,omitempty"`
	GossipKeyFile    string `yaml:"gossip_key_file,omitempty"`
	PolicyPubkeyFile string `yaml:"policy_pubkey_file,omitempty"`
	LedgerKeyFile    string `yaml:"ledger_key_file,omitempty"`
	// RestoreFile is a backup from which this node, the initial member whose name sorts first, bootstraps the
	// cluster.
	RestoreFile string `yaml:"restore_file,omitempty"`
}

// Evidence is the retention limits of the node's ledger.
type Evidence struct {
	MaxAge   time.Duration `yaml:"max_age,omitempty"`
	MaxBytes int64         `yaml:"max_bytes,omitempty"`
}

// API is the listen address and the public URL of the HTTP API.
type API struct {
	Bind string `yaml:"bind"`
	URL  string `yaml:"url"`
	// TLS enables TLS on a loopback address. On any other address TLS is always enabled.
	TLS bool `yaml:"tls,omitempty"`
}

// Endpoint is a listen address and the address that is advertised to other nodes.
type Endpoint struct {
	Bind      string `yaml:"bind"`
	Advertise string `yaml:"advertise"`
}

// Seed is a node's name and the addresses at which it is contacted at startup.
type Seed struct {
	Name   string `yaml:"name"`
	Peer   string `yaml:"peer"`
	Gossip string `yaml:"gossip"`
}

// Token is an API token, which grants Role to a client that presents its secret.
type Token struct {
	Name string `yaml:"name"`
	Role string `yaml:"role"`
	// SHA256 is the hexadecimal digest of the token's secret.
	SHA256 string `yaml:"sha256"`
}

// Roles of the two tokens that a new cluster starts with.
const (
	RoleGateway = "gateway"
	RoleAdmin   = "admin"
)

// TokenRoles lists the valid values of Token.Role. A test in package cli keeps it equal to the API's list.
var TokenRoles = []string{RoleGateway, "detector", "viewer", RoleAdmin}

// APIUsesTLS reports whether the API is served over TLS.
func (n *Node) APIUsesTLS() bool {
	host, _, _ := net.SplitHostPort(n.API.Bind)
	return n.API.TLS || !Address{Host: host}.IsLoopback()
}

// Seeds returns the nodes to contact at startup: InitialMembers, then Contacts.
func (n *Node) Seeds() []Seed {
	return slices.Concat(n.InitialMembers, n.Contacts)
}

// LoadSecrets reads the node's key files, and verifies that its peers will accept its certificate.
func (n *Node) LoadSecrets() (*pki.Secrets, error) {
	return pki.LoadSecrets(pki.NodeIdentity{
		Name:             n.Name,
		ClusterID:        n.ClusterID,
		CAFile:           n.CAFile,
		CertFile:         n.CertFile,
		KeyFile:          n.KeyFile,
		GossipKeyFile:    n.GossipKeyFile,
		PolicyPubkeyFile: n.PolicyPubkeyFile,
		LedgerKeyFile:    n.LedgerKeyFile,
	})
}
