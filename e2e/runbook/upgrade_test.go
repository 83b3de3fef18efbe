package runbook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// level2Limits are limits that the previous release cannot parse: one has a new value, and one a new key.
var level2Limits = []string{
	"{name: weekly, algorithm: fixed_window, window: week, capacity: 1000}",
	"{name: daily, algorithm: fixed_window, window: day, zone: Europe/Paris, capacity: 1000}",
}

// buildPolicyWithLimit gives the limit to a tenant that the load does not use.
func buildPolicyWithLimit(version int, limit string) []byte {
	return fmt.Appendf(buildPolicy(version), "customers: [{tenant: other, limits: [%s]}]\n", limit)
}

func TestRollingUpgradeFromThePreviousRelease(t *testing.T) {
	t.Parallel()
	previousBinary, currentBinary := clustertest.BuildPreviousReleaseBinary(t), clustertest.BuildBinary(t)
	s := newDeployment(t).startCluster(localcluster.Options{
		Binary: previousBinary, Policy: buildPolicy(1), ServeFlags: []string{"--snapshot-bytes", "64KiB"},
	})
	n1, n2, n3 := s.Node("n1"), s.Node("n2"), s.Node("n3")
	l := startLoad(t, s.newClient("gateway"))
	restartWith := func(node *localcluster.Node, binary string) {
		requireNoError(t, node.Terminate())
		node.SetBinary(binary)
		requireNoError(t, node.Start())
		requireNoError(t, node.WaitReady(clustertest.NewContext(t)))
		l.waitForProgress()
		s.checkStateDigestsEqual()
	}

	restartWith(n1, currentBinary)
	restartWith(n2, currentBinary)
	policyVersion := 1
	for _, leader := range []*localcluster.Node{n3, n1} {
		s.runCommand("member", "transfer", leader.Name)
		for _, node := range s.Nodes() {
			s.checkLevel2PoliciesRejected(node, node != n3)
			policyVersion++
			s.runCommand("policy", "apply", writeFile(t, buildPolicy(policyVersion)), "--endpoint", node.URL)
		}
		l.waitForProgress()
		s.checkStateDigestsEqual()
	}

	// The rollback must read a log and a snapshot that this build wrote.
	upgradedIndex := s.fetchNodeStatus(n2).AppliedIndex
	waitUntil(t, "n2 writes a snapshot", func() bool { return s.fetchNodeStatus(n2).SnapshotIndex > upgradedIndex })
	restartWith(n2, previousBinary)
	restartWith(n3, currentBinary)
	if level := s.fetchClusterLevel(); level != fsm.InitialLevel {
		t.Fatalf("the cluster level is %d while n2 runs the previous release, expected %d", level, fsm.InitialLevel)
	}

	restartWith(n2, currentBinary)
	waitUntil(t, "the cluster level rises", func() bool { return s.fetchClusterLevel() == fsm.MaxLevel })
	s.checkStateDigestsEqual()
	for _, limit := range level2Limits {
		policyVersion++
		s.runCommand("policy", "apply", writeFile(t, buildPolicyWithLimit(policyVersion, limit)))
	}

	requireNoError(t, n3.Terminate())
	filesBefore := readTree(t, n3.DataDir)
	n3.SetBinary(previousBinary)
	requireNoError(t, n3.Start())
	waitUntil(t, "the previous release exits", func() bool { return !n3.Running() })
	if err := n3.Wait(); err == nil || !strings.Contains(n3.ReadLogTail(1), "run a newer quorumgate") {
		t.Errorf("expected the previous release to fail and ask for a newer one: %v", n3.ExitReport())
	}
	if !maps.Equal(filesBefore, readTree(t, n3.DataDir)) {
		t.Error("the previous release changed the data directory")
	}
	restartWith(n3, currentBinary)

	l.stopAndVerify()
	if report, _ := s.verifyEvidence(); !report.Contiguous || report.Positions.From != 0 {
		t.Errorf("expected unbroken evidence from position 0: %+v", report)
	}
}

// checkLevel2PoliciesRejected sends signed policies straight to node, so that no check in the CLI intervenes.
func (s *deployment) checkLevel2PoliciesRejected(node *localcluster.Node, isUpgraded bool) {
	t := s.t
	key, err := s.Directory().ReadPolicyKey()
	requireNoError(t, err)
	token, err := s.Directory().ReadAdminToken()
	requireNoError(t, err)
	admin, err := client.New(client.Config{Endpoints: []string{node.URL}, Token: token, Timeout: 30 * time.Second})
	requireNoError(t, err)
	defer admin.Close()
	const rejectedVersion = 1000
	for _, limit := range level2Limits {
		envelope, err := policy.Sign(buildPolicyWithLimit(rejectedVersion, limit), key)
		requireNoError(t, err)
		_, err = admin.ApplyPolicy(clustertest.NewContext(t), envelope)
		problem, isProblem := errors.AsType[*client.ProblemError](err)
		if !isProblem || problem.Status != http.StatusUnprocessableEntity {
			t.Errorf("%s: expected status 422 for %s, received %v", node.Name, limit, err)
		} else if isUpgraded && !strings.Contains(problem.Detail, "needs cluster level 2") {
			t.Errorf("%s: expected the rejection of %s to name the level: %s", node.Name, limit, problem.Detail)
		}
	}
	for _, status := range s.fetchStatus().Nodes {
		if status.PolicyVersion == rejectedVersion {
			t.Fatalf("%s applied a level 2 policy that was sent to %s", status.Name, node.Name)
		}
	}
}

// checkStateDigestsEqual waits until every node reports a digest for the same log index.
func (s *deployment) checkStateDigestsEqual() {
	s.t.Helper()
	var nodes []api.NodeStatus
	waitUntil(s.t, "every node reports a state digest at one index", func() bool {
		nodes = runJSON[api.Status](s, "status", "--digest").Nodes
		return len(nodes) == len(s.Nodes()) && !slices.ContainsFunc(nodes, func(node api.NodeStatus) bool {
			return node.StateDigest == "" || node.StateIndex != nodes[0].StateIndex
		})
	})
	for _, node := range nodes {
		if node.StateDigest != nodes[0].StateDigest {
			s.t.Fatalf("the state digests differ at index %d: %+v", node.StateIndex, nodes)
		}
	}
}

func (s *deployment) fetchNodeStatus(node *localcluster.Node) api.NodeStatus {
	nodes := s.fetchStatus().Nodes
	return nodes[slices.IndexFunc(nodes, func(status api.NodeStatus) bool { return status.Name == node.Name })]
}

// fetchClusterLevel reads the ledger of n1, which has a record of every increase.
func (s *deployment) fetchClusterLevel() int {
	level := fsm.InitialLevel
	query := client.EvidenceQuery{Log: api.LogLedger}
	for record, err := range s.AdminClient().Ledgers()[0].Records(clustertest.NewContext(s.t), query) {
		if requireNoError(s.t, err); record.Change == "level" {
			level, err = strconv.Atoi(record.Text)
			requireNoError(s.t, err)
		}
	}
	return level
}
