package cluster

import "github.com/quorumgate/quorumgate/internal/evidence/ledger"

// Status is the state of the cluster as seen from one node.
type Status struct {
	// Leader is the leader's name, or empty if there is none.
	Leader string
	Nodes  []NodeStatus
}

// The values of NodeStatus.Role.
const (
	RoleLeader      = "leader"
	RoleFollower    = "follower"
	RoleCandidate   = "candidate"
	RoleUnreachable = "unreachable"
)

// NodeStatus is the state that a node reports about itself. Nodes of different
// releases exchange it, so the JSON keys must not change.
type NodeStatus struct {
	Name string `json:"name"`
	// ID is the random ID of the node's data directory.
	ID   string `json:"id"`
	URL  string `json:"url"`
	Role string `json:"role"`
	// Member is false for a running node that has not been added, or was removed.
	Member bool `json:"member"`
	Voter  bool `json:"voter"`
	Ready  bool `json:"ready"`
	// Problem is the reason why the node is not ready.
	Problem  string   `json:"problem,omitzero"`
	Warnings []string `json:"warnings,omitzero"`
	// Version and Keys are set by Options.ExtendStatus.
	Version string    `json:"version,omitzero"`
	Keys    *NodeKeys `json:"keys,omitzero"`

	// Level is the highest command level that the node's build supports.
	Level uint64 `json:"level"`
	// ClusterLevel is the replicated level that the node has applied. A level 1 build omits it.
	ClusterLevel  uint64 `json:"cluster_level,omitzero"`
	Term          uint64 `json:"term"`
	AppliedIndex  uint64 `json:"applied_index"`
	SnapshotIndex uint64 `json:"snapshot_index"`
	// HistoryDigest covers every result up to AppliedIndex.
	HistoryDigest string `json:"history_digest"`
	// StateDigest covers the entire state at StateIndex. Both require StatusOptions.Digest.
	StateDigest string `json:"state_digest,omitzero"`
	StateIndex  uint64 `json:"state_index,omitzero"`

	ClusterTimeMs int64 `json:"cluster_time_ms"`
	PolicyVersion int64 `json:"policy_version"`
	// The row counts of the replicated tables.
	Buckets      int `json:"buckets"`
	Requests     int `json:"requests"`
	Entitlements int `json:"entitlements"`

	Ledger *ledger.Status `json:"ledger,omitzero"`
}

// NodeKeys lists the fingerprints of the certificates and gossip keys that a node uses.
type NodeKeys struct {
	Certificate string `json:"certificate"`
	// Issuer is the element of TrustedCAs that signed Certificate.
	Issuer     string   `json:"issuer"`
	TrustedCAs []string `json:"trusted_cas"`
	// ExpiresAtMs is the Unix time at which Certificate or Issuer expires, whichever is earlier.
	ExpiresAtMs int64 `json:"expires_at_ms"`
	// GossipKeys are all used for decryption, and the first for encryption.
	GossipKeys []string `json:"gossip_keys"`
}
