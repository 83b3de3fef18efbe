package api

// Paths that describe the cluster. All accept GET; only PathStatus needs a token, of any role.
const (
	PathHealth = "/healthz"
	PathReady  = "/readyz"
	PathStatus = "/v1/status"
)

// Status is the cluster as one node sees it. It is available without a quorum.
type Status struct {
	// Leader is a node's name, or empty when there is none.
	Leader string       `json:"leader"`
	Nodes  []NodeStatus `json:"nodes"`
}

// The values of NodeStatus.Role.
const (
	RoleLeader      = "leader"
	RoleFollower    = "follower"
	RoleCandidate   = "candidate"
	RoleUnreachable = "unreachable"
)

// NodeStatus is the status that one node reports.
type NodeStatus struct {
	Name string `json:"name"`
	// ID is the Raft id of the node's data directory.
	ID   string `json:"id"`
	URL  string `json:"url"`
	Role string `json:"role"`
	// Member is false for a node that is up but has not been added, or was removed.
	Member bool `json:"member"`
	Voter  bool `json:"voter"`
	Ready  bool `json:"ready"`
	// Problem is the reason that the node is not ready.
	Problem string `json:"problem,omitzero"`
	// Warnings are conditions that an operator should fix before they stop the node.
	Warnings []string `json:"warnings,omitzero"`
	// Version and Keys are absent for a node that cannot be reached.
	Version string    `json:"version,omitzero"`
	Keys    *NodeKeys `json:"keys,omitzero"`

	// Level is the newest level of commands that the node's build supports.
	Level uint64 `json:"level"`
	// ClusterLevel is the replicated level as the node has applied it. A node of level 1 omits it.
	ClusterLevel  uint64 `json:"cluster_level,omitzero"`
	Term          uint64 `json:"term"`
	AppliedIndex  uint64 `json:"applied_index"`
	SnapshotIndex uint64 `json:"snapshot_index"`
	// HistoryDigest covers every outcome up to AppliedIndex: two nodes at the same index must have the
	// same digest.
	HistoryDigest string `json:"history_digest"`
	// StateDigest covers the entire state at StateIndex. It is computed only for `?digest=true` and an
	// admin token, since that reads every table.
	StateDigest string `json:"state_digest,omitzero"`
	StateIndex  uint64 `json:"state_index,omitzero"`

	ClusterTimeMs int64 `json:"cluster_time_ms"`
	PolicyVersion int64 `json:"policy_version"`
	// The sizes of the replicated tables, in entries.
	Buckets      int `json:"buckets"`
	Requests     int `json:"requests"`
	Entitlements int `json:"entitlements"`

	Ledger *LedgerStatus `json:"ledger,omitzero"`
}
