package manifest

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// durability is constant, because no setting can disable the sync.
const durability = "A verdict is sent only after a majority of the voters has synced its log entry to disk."

// Manifest describes a cluster's configuration and test results, for an auditor to retain with the evidence.
type Manifest struct {
	Control     string     `json:"control"`
	CreatedAtMs int64      `json:"made_at_ms"`
	Policy      api.Policy `json:"policy"`
	Leader      string     `json:"leader"`
	Nodes       []Node     `json:"nodes"`
	Durability  string     `json:"durability"`
	Replays     []Replay   `json:"replays"`
	// Checkpoint is the ledger's signed checkpoint after the replays.
	Checkpoint string `json:"checkpoint"`
}

// Node is a node's status and build. Build is nil if the node was unreachable.
type Node struct {
	api.NodeStatus
	Build *api.Build `json:"build,omitzero"`
}

// Options configure Generate.
type Options struct {
	// Client must have an admin token.
	Client     client.Config
	PolicyKeys []ed25519.PublicKey
	LedgerKey  ed25519.PublicKey
	// ReplayTimeout limits how long a replay waits for a limit to refill.
	ReplayTimeout time.Duration
	// OnReplayStart is called with the name of each replay before it runs.
	OnReplayStart func(name string)
}

// Generate describes the cluster and runs the replays against it.
func Generate(ctx context.Context, options Options) (*Manifest, error) {
	admin, err := client.New(options.Client)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	m := &Manifest{Control: "AID-I-003.002", CreatedAtMs: time.Now().UnixMilli(), Durability: durability}
	if m.Policy, err = admin.Policy(ctx); err != nil {
		return nil, err
	}
	signed, err := policy.Verify([]byte(m.Policy.Envelope), options.PolicyKeys)
	if err != nil {
		return nil, fmt.Errorf("verifying the active policy: %w", err)
	}
	status, err := admin.Status(ctx)
	if err != nil {
		return nil, err
	}
	builds := map[string]*api.Build{}
	var consumers []BatchConsumer
	for _, l := range admin.Ledgers() {
		build, err := l.Build(ctx)
		if err != nil {
			continue
		}
		// One client per node makes every node take part in the concurrent replays. The long timeouts prevent
		// a slow request from being retried.
		settings := options.Client
		settings.Endpoints = []string{l.URL()}
		settings.Timeout, settings.AttemptTimeout = 20*time.Second, 10*time.Second
		consumer, err := client.New(settings)
		if err != nil {
			return nil, err
		}
		defer consumer.Close()
		builds[build.Node], consumers = &build, append(consumers, consumer)
	}
	if len(consumers) == 0 {
		consumers = []BatchConsumer{admin}
	}
	m.Leader = status.Leader
	for _, node := range status.Nodes {
		m.Nodes = append(m.Nodes, Node{NodeStatus: node, Build: builds[node.Name]})
	}
	m.Replays = RunReplays(ctx, consumers, signed.Policy, options.ReplayTimeout, options.OnReplayStart)
	m.Checkpoint, err = audit.FetchLatestCheckpoint(ctx, admin.Ledgers(), options.LedgerKey)
	return m, err
}
