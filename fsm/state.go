package fsm

import (
	"crypto/ed25519"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// View is the configuration from which a node derives commands. It is immutable; a change publishes
// a new View with a higher Revision.
type View struct {
	Revision uint64
	// Level is the cluster level: the highest level that every member is known to support.
	Level uint64
	// PolicyKeys and Tokens are empty until the Bootstrap change is applied.
	PolicyKeys    []ed25519.PublicKey
	KeyGeneration uint64
	Tokens        TokenSet
	// Policy is nil until the first policy is applied.
	Policy *policy.Signed
	Keys   KeySet
	Rules  RuleSet
	// CalendarOffsetMs added to cluster time gives calendar time. A correction publishes a new View
	// with the same Revision.
	CalendarOffsetMs int64
}

// State is the replicated state. Every node that has applied the same log entries has an equal
// State.
type State struct {
	// PrefetchCallers, if set, receives the hashed CallerKey of each request shortly before its record
	// is emitted. It is not replicated.
	PrefetchCallers func(callers []table.Hash)

	timestamp Timestamp
	// calendar.OffsetMs equals timestamp.CalendarOffsetMs.
	calendar bucket.Calendar
	view     *View
	// minValidRevision is the revision of the last non-additive change. A proposal derived from an
	// earlier View is stale.
	minValidRevision uint64

	recordCount uint64
	// historyDigest is a rolling hash of all receipts. Comparing it cheaply detects divergence between
	// replicas.
	historyDigest uint64
	// prunableCount is the number of denials and replays since the last allowed request or settlement.
	// It is maintained from level 2 on.
	prunableCount uint64

	assignments    assignmentHistory
	buckets        bucketTable
	requests       requestTable
	reservations   reservationTable
	appliedChanges []appliedChange
	admin          adminTables
	rules          ruleTable
	blinder        recordBlinder
	// lastFields caches the previous command's Fields, which avoids an allocation when the next command
	// has the same ones.
	lastFields Fields

	// The remaining fields are scratch buffers and caches that commands reuse.
	record        Record
	charges       []pendingCharge
	ruleCharges   []ruleCharge
	stringArena   binenc.StringArena
	wouldDeny     []byte
	labelVariants map[labelVariantKey]*Label
	onRecord      func(*Record)
	labelDigests  labelDigestCache
	prefetch      prefetchBuffers
}

// New returns an empty State at InitialLevel.
func New() *State {
	return &State{
		view: &View{Level: InitialLevel, Keys: newKeySet()}, admin: newAdminTables(),
		assignments: newAssignmentHistory(), buckets: newBucketTable(),
	}
}

// View returns the current configuration.
func (s *State) View() *View { return s.view }

// Summary holds the timestamp, history digest and row counts of a State.
type Summary struct {
	Timestamp     Timestamp
	Records       uint64
	HistoryDigest uint64
	Buckets       int
	Requests      int
	Entitlements  int
	Reservations  int
	LogEntries    int
	// These count the rows of rules, which Buckets and LogEntries exclude.
	RuleCounters, RuleLogEntries, OverflowCounters int
}

// Summary returns the current Summary.
func (s *State) Summary() Summary {
	return Summary{
		Timestamp: s.timestamp, Records: s.recordCount, HistoryDigest: s.historyDigest,
		Buckets: s.buckets.limitPool.rows, RuleCounters: s.buckets.rulePool.rows,
		RuleLogEntries: s.buckets.rulePool.logEntries, OverflowCounters: s.buckets.overflowPool.rows,
		Requests: s.requests.len(), Entitlements: s.assignments.entitlements.len(),
		Reservations: s.reservations.rows.Len(), LogEntries: s.buckets.limitPool.logEntries,
	}
}

func (s *State) calendarMs() int64 { return s.timestamp.ClusterMs + s.timestamp.CalendarOffsetMs }
