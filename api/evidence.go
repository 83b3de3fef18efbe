package api

// LedgerStatus describes one node's ledger.
type LedgerStatus struct {
	// Records is the size of the tree, and Root its hash in base64. Two nodes with the same size must have
	// the same root.
	Records uint64 `json:"records"`
	Root    string `json:"root"`
	// OldestPosition and OldestAtMs, a calendar time, identify the oldest retained record.
	OldestPosition uint64 `json:"oldest_position"`
	OldestAtMs     int64  `json:"oldest_at_ms"`
	Bytes          int64  `json:"bytes"`
	// MaxBytes is below its setting when free disk space is low.
	MaxBytes int64 `json:"max_bytes"`
	MaxAgeMs int64 `json:"max_age_ms"`
	// PrunedDenials counts the denials and replays from OldestPosition on that were pruned for size.
	PrunedDenials uint64 `json:"pruned_denials"`
	// Errors is the length of the node's chain of ERROR outcomes. DroppedErrors counts, since the node
	// started, the outcomes that arrived too fast to be recorded.
	Errors        uint64 `json:"errors"`
	DroppedErrors uint64 `json:"dropped_errors"`
	// Gaps are within retention, and not yet fetched from peers.
	Gaps      []Range    `json:"gaps,omitzero"`
	Followers []Follower `json:"followers,omitzero"`
	// Warnings are messages for an operator.
	Warnings []string `json:"warnings,omitzero"`
}

// Range is the positions from From up to, and not including, To.
type Range struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// Follower is an archive that continuously exports the ledger.
type Follower struct {
	Name string `json:"name"`
	// Position is that of the first record which it has not stored.
	Position uint64 `json:"position"`
	SeenAtMs int64  `json:"seen_at_ms,omitzero"`
}

// Paths of the evidence API. Each needs an admin token, and describes the responding node.
const (
	// PathEvidence accepts GET and responds with an Evidence.
	PathEvidence = "/v1/evidence"
	// PathEvidencePages accepts POST with an EvidenceQuery. It responds with JSON Lines: any number of
	// Records, and then one PageTrailer.
	PathEvidencePages = "/v1/evidence/pages"
	// PathEvidenceProofs, with a position after it, accepts GET and responds with a Proof.
	PathEvidenceProofs = "/v1/evidence/proofs"
	// PathEvidenceFollowers, with a name after it, accepts PUT with a Follower, and DELETE.
	PathEvidenceFollowers = "/v1/evidence/followers"
	// PathEvidenceBuild accepts GET and responds with a Build.
	PathEvidenceBuild = "/v1/evidence/build"
)

// Evidence describes the current state of a node's ledger.
type Evidence struct {
	Node string `json:"node"`
	// Origin names the ledger, and Checkpoint is its signed C2SP checkpoint.
	Origin     string `json:"origin"`
	Checkpoint string `json:"checkpoint"`
	LedgerStatus
}

// The logs that an EvidenceQuery can read.
const (
	LogLedger = "ledger"
	LogErrors = "errors"
)

// EvidenceQuery selects one page. The page's signed statement repeats it.
type EvidenceQuery struct {
	// Log is LogLedger, the default, or LogErrors for the node's ERROR outcomes.
	Log string `json:"log,omitzero"`
	// From and To bound the positions. To is exclusive, and zero means the end.
	From uint64 `json:"from"`
	To   uint64 `json:"to,omitzero"`
	// Limit is the maximum number of records on the page. The node has its own maximum.
	Limit int `json:"limit,omitzero"`
	// Continues is true if an earlier page of the same export ended at From.
	Continues bool `json:"continues,omitzero"`
	// KnownPolicies are positions of policies that need not be sent again.
	KnownPolicies []uint64 `json:"known_policies,omitzero"`
	// Follow is true if the export has no end.
	Follow bool `json:"follow,omitzero"`
	// ErrorLogs names the nodes whose ERROR outcomes the export will hold. MissingErrorLogs has the URLs
	// of those that could not be reached.
	ErrorLogs        []string `json:"error_logs,omitzero"`
	MissingErrorLogs []string `json:"missing_error_logs,omitzero"`
	// ErrorLogEnds maps each node to the end position of its ERROR outcomes in the earlier pages of the
	// export.
	ErrorLogEnds map[string]uint64 `json:"error_log_ends,omitempty"`
	Filter       EvidenceFilter    `json:"filter,omitzero"`
}

// EvidenceFilter selects the records that match all of its fields.
type EvidenceFilter struct {
	// SinceMs and UntilMs bound calendar time. UntilMs is exclusive.
	SinceMs           int64  `json:"since_ms,omitzero"`
	UntilMs           int64  `json:"until_ms,omitzero"`
	TenantIDSHA256    string `json:"tenant_id_sha256,omitzero"`
	PrincipalIDSHA256 string `json:"principal_id_sha256,omitzero"`
	RequestIDSHA256   string `json:"request_id_sha256,omitzero"`
	ReceiptSHA256     string `json:"receipt_sha256,omitzero"`
}

// PageTrailer is the last line of a page.
type PageTrailer struct {
	Kind string `json:"kind"`
	// The page covers the positions from From up to To. From is later than requested if the node does not
	// store the records in between.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	// Last is true if the page reaches the end of the requested range.
	Last bool `json:"last"`
	// Policies are the positions of the page's lines of KindPolicy.
	Policies []uint64 `json:"policies,omitzero"`
	// Frontier is the tree before From, and Omitted represents the records that the filter excluded, both
	// as the hashes of complete subtrees from left to right.
	Frontier []string `json:"frontier,omitzero"`
	Omitted  []string `json:"omitted,omitzero"`
	// PrunedDenials counts the denials and replays from From to To that were pruned for size. Omitted has
	// their hashes. With a filter, it counts those that may match.
	PrunedDenials uint64 `json:"pruned_denials,omitzero"`
	// FrontierSize is set when From lies inside a run of pruned records. Frontier is
	// then the tree at the end of that run, and has this size.
	FrontierSize uint64 `json:"frontier_size,omitzero"`
	// Checkpoint is the signed C2SP checkpoint of the tree before To. A page of ERROR outcomes has none,
	// and neither has one that covers no position.
	Checkpoint string `json:"checkpoint,omitzero"`
	// Statement is a signed note of the query and of the page's lines.
	Statement string `json:"statement"`
}

// Proof is an RFC 6962 inclusion proof of a record in a checkpoint's tree.
type Proof struct {
	Position   uint64   `json:"position"`
	Hashes     []string `json:"hashes"`
	Checkpoint string   `json:"checkpoint"`
}

// Build describes the executable that a node runs, and the settings that affect durability.
type Build struct {
	Node             string `json:"node"`
	Version          string `json:"version"`
	GoVersion        string `json:"go_version"`
	ExecutableSHA256 string `json:"executable_sha256"`
	// Code has the version of each component that a decision depends on.
	Code              map[string]int `json:"code"`
	ElectionTimeoutMs int64          `json:"election_timeout_ms"`
	DeadlineMs        int64          `json:"deadline_ms"`
	SnapshotBytes     int64          `json:"snapshot_bytes"`
}
