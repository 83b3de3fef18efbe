package cli_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func reservePorts(t *testing.T) int {
	t.Helper()
	port, lock, err := localcluster.ReservePorts()
	requireNoError(t, err)
	t.Cleanup(func() { lock.Close() })
	return port
}

func TestInitThenServeInAnyOrderOverTLS(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "cluster")
	args := []string{"init"}
	for _, name := range []string{"a", "b", "c"} {
		args = append(args, "--node", fmt.Sprintf("%s=localhost:%d", name, reservePorts(t)))
	}
	requireSuccess(t, dir, args...)
	assertCommandFails(t, "already contains a cluster", dir, args...)
	for _, name := range []string{"a", "b", "c"} {
		replaceInFile(t, filepath.Join(dir, name, "config.yaml"), "  url: http:", "  tls: true\n  url: https:")
	}
	replaceInFile(t, filepath.Join(dir, "cluster.yaml"), "http:", "https:")

	cluster := clustertest.Prepare(t, localcluster.Options{Dir: dir, Policy: []byte(policy.Sample)})
	for _, name := range []string{"c", "a"} {
		requireNoError(t, cluster.Node(name).Start())
		requireNoError(t, cluster.Node(name).WaitHealthy(clustertest.NewContext(t)))
	}
	status, err := cluster.Node("a").FetchStatus(t.Context())
	if err != nil || status.Leader != "" {
		t.Fatalf("with one initial member down: %+v, %v", status, err)
	}
	requireNoError(t, cluster.StartAll(clustertest.NewContext(t)))

	requireSuccess(t, dir, "token", "add", "edge-1")
	directory := cluster.Directory()
	token, err := directory.ReadToken("edge-1")
	requireNoError(t, err)
	ca, err := directory.ReadCAPool()
	requireNoError(t, err)
	edge, err := client.New(client.Config{Endpoints: directory.URLs(), Token: token, RootCAs: ca})
	requireNoError(t, err)
	defer edge.Close()
	if !consumeFullQuota(t, edge) {
		t.Error("the first request was denied")
	}
	requireNoError(t, cluster.Stop())
}

func TestServeReportsStartupErrors(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Prepare(t, localcluster.Options{})
	n1, n2 := cluster.Node("n1"), cluster.Node("n2")
	assertServeFails := func(substring string, node *localcluster.Node, flags ...string) {
		t.Helper()
		assertCommandFails(t, substring, cluster.Dir(),
			append([]string{"serve", "--config", node.ConfigPath}, flags...)...)
	}
	requireNoError(t, n1.Start())
	requireNoError(t, n1.WaitHealthy(clustertest.NewContext(t)))
	assertServeFails("another process", n1)
	assertServeFails(n1.DataDir, n1)
	assertServeFails("in use", n2, "--api-bind", strings.TrimPrefix(n1.URL, "http://"))
	assertServeFails("in use", n2, "--peer-bind", n1.PeerAddress)
	assertServeFails("in use", n2, "--gossip-bind", n1.GossipAddress)

	first, err := config.LoadFile(n1.ConfigPath)
	requireNoError(t, err)
	assertServeFails(`belongs to node "n1"`, n2, "--cert-file", first.CertFile, "--key-file", first.KeyFile)
	assertServeFails("belongs to another cluster", n2, "--cluster-id", "other")
	assertCommandFails(t, "no --config was given", cluster.Dir(), "serve")
}

func TestClusterDiscoversNewAddressAndRejectsForeignNode(t *testing.T) {
	t.Parallel()
	cluster := startExhaustedCluster(t)
	n1, n2, n3 := cluster.Node("n1"), cluster.Node("n2"), cluster.Node("n3")
	requireNoError(t, n3.Kill())

	foreignNode := clustertest.Prepare(t, localcluster.Options{}).Node("n3")
	requireNoError(t, foreignNode.Start("--peer-bind", n3.PeerAddress, "--gossip-bind", n3.GossipAddress))
	waitForLog(t, n1, "belongs to another cluster")

	requireNoError(t, n3.ChangeAddress(""))
	requireNoError(t, n3.Start())
	requireNoError(t, n3.WaitReady(clustertest.NewContext(t)))
	// With n2 down, the quorum requires n3 at its new address.
	requireNoError(t, n2.Kill())
	requireQuotaExhausted(t, cluster)
	if conn, err := net.Dial("tcp", n3.PeerAddress); err != nil {
		t.Errorf("n3 is not at its new address: %v", err)
	} else {
		conn.Close()
	}
}
