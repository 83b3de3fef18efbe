package runbook

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func (s *deployment) waitForVoters(expected ...string) {
	s.t.Helper()
	waitUntil(s.t, "the ready voters are "+strings.Join(expected, ", "), func() bool {
		var voters []string
		for _, node := range runJSON[api.Status](s, "member", "list").Nodes {
			if node.Member && node.Voter && node.Ready {
				voters = append(voters, node.Name)
			}
		}
		return slices.Equal(voters, expected)
	})
}

func TestRepairReplaceAndMove(t *testing.T) {
	t.Parallel()
	s := newDeployment(t).startCluster(localcluster.Options{Policy: buildPolicy(1)})
	l := startLoad(t, s.newClient("gateway"))

	requireNoError(t, s.Node("n1").Wipe())
	requireNoError(t, s.Node("n1").Start())
	s.runCommand("member", "add", "n1")
	s.waitForVoters("n1", "n2", "n3")

	requireNoError(t, s.Node("n2").Kill())
	s.runCommand("member", "remove", "n2")
	n4, err := s.AddNode("n4")
	requireNoError(t, err)
	requireNoError(t, n4.Start())
	s.runCommand("member", "add", "n4")
	l.switchClient(s.newClient("gateway"))
	s.runCommand("member", "transfer", "n4")

	// Only the data directories record n3's new address and the existence of n4.
	n3 := s.Node("n3")
	requireNoError(t, n3.Terminate())
	requireNoError(t, n3.ChangeAddress(""))
	requireNoError(t, n3.Start())
	s.waitForVoters("n1", "n3", "n4")
	l.stopAndVerify()
	waitUntil(t, "n4 has stored the new address", func() bool {
		text, _ := os.ReadFile(filepath.Join(n4.DataDir, "peers.json"))
		return strings.Contains(string(text), n3.PeerAddress)
	})
	for _, node := range s.Nodes() {
		requireNoError(t, node.Kill())
	}
	// n4 needs n3 for a quorum, and can find its new address only in peers.json.
	requireNoError(t, os.RemoveAll(filepath.Join(n3.DataDir, "peers.json")))
	requireNoError(t, n3.Start())
	requireNoError(t, n4.Start())
	requireNoError(t, s.WaitReady(clustertest.NewContext(t)))
}

func TestRollingUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	const nextVersion = "v99.0.0"
	dir := t.TempDir()
	next, installed := filepath.Join(dir, "next"), filepath.Join(dir, "quorumgate")
	const module = "github.com/quorumgate/quorumgate"
	build := exec.Command("go", "build", "-buildvcs=false",
		"-ldflags=-s -X "+module+"/internal/version.release="+nextVersion, "-o", next, module+"/cmd/quorumgate")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	requireNoError(t, os.Symlink(clustertest.BuildBinary(t), installed))
	s := newDeployment(t).startCluster(localcluster.Options{Binary: installed, Policy: buildPolicy(1)})
	l := startLoad(t, s.newClient("gateway"))

	for _, binary := range []string{next, clustertest.BuildBinary(t)} {
		requireNoError(t, os.Remove(installed))
		requireNoError(t, os.Symlink(binary, installed))
		for _, node := range s.Nodes() {
			requireNoError(t, node.Terminate())
			requireNoError(t, node.Start())
			requireNoError(t, node.WaitReady(clustertest.NewContext(t)))
			l.waitForProgress()
		}
		waitUntil(t, "every node runs "+binary, func() bool {
			return !slices.ContainsFunc(s.fetchStatus().Nodes, func(node api.NodeStatus) bool {
				return !node.Ready || (node.Version == nextVersion) != (binary == next)
			})
		})
	}
	l.stopAndVerify()
}
