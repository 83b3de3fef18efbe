package cluster

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"net"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/transport"
)

// Options are a node's settings and dependencies.
type Options struct {
	Name    string
	DataDir string
	// InitialMembers are the names of the nodes that bootstrap the cluster.
	InitialMembers []string
	// PolicyKeys and Tokens are the initial values. After bootstrap, the replicated values apply.
	PolicyKeys []ed25519.PublicKey
	Tokens     fsm.TokenSet
	// Level is fsm.MaxLevel, except in upgrade tests.
	Level uint64
	// RestoreFile, if set, is the backup from which the first initial member bootstraps the cluster.
	RestoreFile string
	// ExtendStatus, if set, adds fields to this node's status.
	ExtendStatus func(*NodeStatus)

	ElectionTimeout time.Duration
	// ProposalTimeout is the maximum time that a proposal waits for its results.
	ProposalTimeout time.Duration
	// SnapshotThresholdBytes is the minimum size of the log between two snapshots.
	SnapshotThresholdBytes int64

	// Ledger receives every record. It must be newly opened.
	Ledger   *ledger.Ledger
	Network  Network
	Clock    Clock
	Logger   *slog.Logger
	Wrappers Wrappers
	Observer Observer
}

// Network connects to other nodes by name. *transport.Network implements it.
type Network interface {
	Listen(stream string) net.Listener
	Dial(ctx context.Context, node, stream string) (net.Conn, error)
	Peers() []transport.Peer
	SetAccessFilter(transport.AccessFilter)
	CloseDenied()
}

// Clock is the only source of cluster time and calendar time.
type Clock interface {
	// WallMs returns Unix time. It may jump in either direction.
	WallMs() int64
	// Monotonic returns the time since an arbitrary fixed origin. It never jumps.
	Monotonic() time.Duration
}

// SystemClock is the operating system's clock.
type SystemClock struct{}

var processStart = time.Now()

// WallMs implements Clock.
func (SystemClock) WallMs() int64 { return time.Now().UnixMilli() }

// Monotonic implements Clock.
func (SystemClock) Monotonic() time.Duration { return time.Since(processStart) }

// Observer holds callbacks for metrics. Each may be nil.
type Observer struct {
	// OnCommit is called for each batch from this node's queue that was committed.
	OnCommit func(commandCount int, forwarded bool, duration time.Duration)
	// OnLeaderElected is called when this node learns of a new leader, or of a leader's new term.
	OnLeaderElected func()
	// CollectActivity returns this node's contribution to Node.GatherActivity.
	CollectActivity func(seconds int) jsontext.Value
}

// RaftTransport lists every transport interface that Raft uses. Raft detects the
// optional ones by type assertion, so a wrapper without one would disable that feature.
type RaftTransport interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
}

// Wrappers decorate a node's storage and transport to inject faults. Each may be nil.
type Wrappers struct {
	Database  func(store.Database) store.Database
	Snapshots func(raft.SnapshotStore) raft.SnapshotStore
	Transport func(RaftTransport) RaftTransport
}

func applyWrapper[T any](inner T, wrap func(T) T) T {
	if wrap == nil {
		return inner
	}
	return wrap(inner)
}
