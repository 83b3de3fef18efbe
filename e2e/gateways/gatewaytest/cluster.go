package gatewaytest

import (
	"runtime"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// StartCluster starts three nodes that serve TLS, as they do in production. The
// gateway's own policy.yaml is appended to policy.
func StartCluster(t testing.TB, kind Kind, policy string) *localcluster.Cluster {
	t.Helper()
	kind.requireInstalled(t)
	return clustertest.Start(t, localcluster.Options{
		TLS:    true,
		Host:   selectLoopbackAddress,
		Policy: []byte(policy + "\n" + ReadFile(t, string(kind)+"/policy.yaml")),
		// The longest deadline that the gateways' timeouts allow, for elections on a busy machine.
		ServeFlags: []string{"--deadline", "3500ms"},
	})
}

// selectLoopbackAddress returns 127.0.0.N for node nN on Linux. Other systems have only 127.0.0.1.
func selectLoopbackAddress(node string) string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return "127.0.0." + strings.TrimPrefix(node, "n")
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
