package cli_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func listMembers(t *testing.T, cluster *localcluster.Cluster) (status api.Status) {
	t.Helper()
	requireNoError(t, json.Unmarshal([]byte(requireSuccess(t, cluster.Dir(), "member", "list", "--json")), &status))
	return status
}

func waitForVoters(t *testing.T, cluster *localcluster.Cluster, expected ...string) {
	t.Helper()
	waitUntil(t, fmt.Sprint("the voters are ", expected), func() bool {
		var voters []string
		for _, node := range listMembers(t, cluster).Nodes {
			if node.Member && node.Voter {
				voters = append(voters, node.Name)
			}
		}
		return slices.Equal(voters, expected)
	})
}

func TestWipedNodeIsNotMemberUntilAdded(t *testing.T) {
	t.Parallel()
	cluster := startExhaustedCluster(t)
	wiped := cluster.Node("n1")
	requireNoError(t, wiped.Wipe())
	requireNoError(t, wiped.Start())
	waitForLog(t, wiped, "member add n1")
	waitForVoters(t, cluster, "n2", "n3")

	requireSuccess(t, cluster.Dir(), "member", "add", "n1")
	waitForVoters(t, cluster, "n1", "n2", "n3")
	requireNoError(t, cluster.Node("n2").Kill())
	requireQuotaExhausted(t, cluster)
}

func TestGrowToFiveAndShrinkToThree(t *testing.T) {
	t.Parallel()
	cluster := startExhaustedCluster(t)
	dir := cluster.Dir()
	for _, name := range []string{"n4", "n5"} {
		node, err := cluster.AddNode(name)
		requireNoError(t, err)
		requireNoError(t, node.Start())
		requireNoError(t, node.WaitHealthy(clustertest.NewContext(t)))
		requireSuccess(t, dir, "member", "add", name)
	}
	waitForVoters(t, cluster, "n1", "n2", "n3", "n4", "n5")
	requireNoError(t, cluster.WaitReady(clustertest.NewContext(t)))

	// Remove the leader first, and then a node that is down.
	requireSuccess(t, dir, "member", "transfer", "n1")
	requireSuccess(t, dir, "member", "remove", "n1")
	requireNoError(t, cluster.Node("n2").Kill())
	requireSuccess(t, dir, "member", "remove", "n2")
	waitForVoters(t, cluster, "n3", "n4", "n5")
	directory, err := provision.OpenClusterDirectory(dir)
	requireNoError(t, err)
	if expected := []string{
		cluster.Node("n3").URL,
		cluster.Node("n4").URL,
		cluster.Node("n5").URL,
	}; !slices.Equal(directory.URLs(), expected) {
		t.Errorf("the cluster directory lists %v, expected %v", directory.URLs(), expected)
	}
	// After the last initial member is killed, only the new nodes have the state. The removed n1 is still running.
	requireNoError(t, cluster.Node("n3").Kill())
	requireQuotaExhausted(t, cluster)
}

func TestInvalidMembershipChangesAreRejected(t *testing.T) {
	t.Parallel()
	cluster := startExhaustedCluster(t)
	dir := cluster.Dir()
	assertCommandFails(t, "no member named", dir, "member", "remove", "n9")
	assertCommandFails(t, "n9", dir, "member", "transfer", "n9")
	assertCommandFails(t, "already a node named n1", dir, "member", "issue", "n1=127.0.0.1:9")
	requireSuccess(t, dir, "member", "issue", fmt.Sprintf("n4=127.0.0.1:%d", reservePorts(t)))
	assertCommandFails(t, "start it first", dir, "member", "add", "n4", "--timeout", "1ms")

	requireNoError(t, cluster.Node("n3").Kill())
	requireQuotaExhausted(t, cluster)
	assertCommandFails(t, "would lose the quorum", dir, "member", "remove", "n2")
	waitForVoters(t, cluster, "n1", "n2", "n3")
}
