//go:build !faults

package node

import (
	"context"
	"log/slog"

	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/config"
)

func newEnvironment(context.Context, *config.Node, *slog.Logger) (environment, error) {
	return environment{Clock: cluster.SystemClock{}}, nil
}
