//go:build faults

package node

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/testutil/faults"
)

func newEnvironment(_ context.Context, settings *config.Node, logger *slog.Logger) (environment, error) {
	path := os.Getenv(faults.SettingsEnvVar)
	if path == "" {
		return environment{Clock: cluster.SystemClock{}}, nil
	}
	logger.Warn("this build injects faults, and is for tests only", "settings", path)
	injector := faults.NewInjector(path)
	injected := environment{Clock: injector, Dial: injector.Dial, Wrappers: cluster.Wrappers{
		Database:  func(db store.Database) store.Database { return injector.WrapDatabase(db, settings.DataDir) },
		Snapshots: func(s raft.SnapshotStore) raft.SnapshotStore { return injector.WrapSnapshots(s, settings.DataDir) },
		Transport: func(t cluster.RaftTransport) cluster.RaftTransport { return injector.WrapTransport(t) },
	}}
	if injector.Settings().InjectedBug == faults.NoDeduplication {
		injected.EditRequest = func(request *fsm.Request) { _, _ = rand.Read(request.ID[:]) }
	}
	return injected, nil
}
