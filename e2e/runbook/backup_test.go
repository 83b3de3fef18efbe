package runbook

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/cluster/backup"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func restoreCluster(t *testing.T, file string, nodes ...string) *deployment {
	t.Helper()
	s := newDeployment(t)
	s.runCommand(append([]string{"backup", "restore", file}, reserveNodeFlags(t, nodes...)...)...)
	return s.startCluster(localcluster.Options{})
}

// verifyEvidence exports and verifies the whole ledger, and returns the report and the export.
func (s *deployment) verifyEvidence() (audit.Report, string) {
	s.t.Helper()
	export := s.runCommand("evidence", "export")
	return runJSON[audit.Report](s, "evidence", "verify", writeFile(s.t, []byte(export))), export
}

func TestBackupRestoreAndRecovery(t *testing.T) {
	t.Parallel()
	options := localcluster.Options{Policy: buildPolicy(1), ServeFlags: []string{"--snapshot-bytes", "64KiB"}}
	old := newDeployment(t).startCluster(options)
	old.runCommand("token", "add", "edge")
	l := startLoad(t, old.newClient("edge"))
	originalRequest := newRequest("alice", 7)
	originalRequest.RequestID = "before-the-backup"
	first, err := old.Client().Consume(t.Context(), originalRequest)
	requireNoError(t, err)

	file := filepath.Join(t.TempDir(), "saved.backup")
	passedBefore := l.passCount.Load()
	saved := runJSON[backup.Summary](old, "backup", "save", file)
	_, err = old.Client().Consume(t.Context(), newRequest("alice", 100))
	requireNoError(t, err)
	old.expectCommandError("never overwritten", "backup", "save", file)
	checkBackupFile(old, file, saved)
	waitUntil(t, "every node has a snapshot", func() bool {
		return !slices.ContainsFunc(
			old.fetchStatus().Nodes,
			func(node api.NodeStatus) bool { return node.SnapshotIndex == 0 },
		)
	})
	l.stopAndVerify()

	t.Run("restore", func(t *testing.T) {
		startTime := time.Now()
		s := restoreCluster(t, file, "n1", "n2", "n3")
		newVerdict, err := s.Client().Consume(t.Context(), newRequest("carol", 1))
		requireNoError(t, err)
		if newVerdict.DecidedAtMs < first.DecidedAtMs ||
			newVerdict.DecidedAtMs-saved.AsOfMs > time.Since(startTime).Milliseconds() {
			t.Errorf("cluster time went from %d to %d in %v",
				saved.AsOfMs, newVerdict.DecidedAtMs, time.Since(startTime))
		}
		copyFile(t, old.path("edge.token"), s.path("edge.token"))
		gateway := s.newClient("edge")
		retry, err := gateway.Consume(t.Context(), originalRequest)
		if requireNoError(t, err); !retry.Replayed || retry.DecidedAtMs != first.DecidedAtMs {
			t.Errorf("first %+v, retry %+v", first, retry)
		}
		if spent := fetchSpentUnits(t, gateway, "alice"); spent != 7 {
			t.Errorf("alice has spent %d, and had spent 7 at the backup", spent)
		}
		if spent := fetchSpentUnits(t, gateway, "busy"); spent < passedBefore || spent > l.passCount.Load() {
			t.Errorf("%d were charged; %d had passed before the backup and %d by the end",
				spent, passedBefore, l.passCount.Load())
		}
		s.runCommand("policy", "show")
		s.runCommand("policy", "apply", writeFile(t, buildPolicy(2)))
		checkLedgerRestart(s, old, saved)
		checkClustersAreIsolated(s, old)
	})
	t.Run(
		"recover",
		func(t *testing.T) { checkRecovery(t, &deployment{t, old.dir, old.Cluster}, l.passCount.Load()+1) },
	)
}

func checkBackupFile(s *deployment, file string, saved backup.Summary) {
	t := s.t
	inspected := runJSON[backup.Summary](s, "backup", "inspect", file)
	if inspected != saved || saved.PolicyVersion != 1 || saved.Buckets != 2 {
		t.Errorf("saved %+v, inspected %+v", saved, inspected)
	}
	data := readFile(t, file)
	for _, name := range []string{"admin.token", "edge.token", "gossip.key"} {
		if bytes.Contains(data, bytes.TrimSpace(readFile(t, s.path(name)))) {
			t.Errorf("the backup contains %s", name)
		}
	}
	flipped := slices.Clone(data)
	flipped[len(data)/2] ^= 1
	s.expectCommandError("checksum", "backup", "inspect", writeFile(t, flipped))
	s.expectCommandError("truncated", "backup", "inspect", writeFile(t, data[:len(data)-1]))
	s.expectCommandError("newer quorumgate", "backup", "inspect",
		writeFile(t, bytes.Replace(data, []byte("backup 1\n"), []byte("backup 2\n"), 1)))
	s.expectCommandError("not a quorumgate backup", "backup", "inspect", s.path("cluster.yaml"))
}

func checkLedgerRestart(s, old *deployment, saved backup.Summary) {
	page, err := old.AdminClient().Ledgers()[0].Page(s.t.Context(),
		client.EvidenceQuery{From: saved.Records - 1, To: saved.Records})
	requireNoError(s.t, err)
	checkpoint := strings.Split(page.Seal.Checkpoint, "\n")
	report, export := s.verifyEvidence()
	note := fmt.Sprintf("restored: origin=%s size=%s root=%s ", checkpoint[0], checkpoint[1], checkpoint[2])
	if !report.Contiguous || report.Positions.From != saved.Records ||
		strings.Contains(report.Origin, saved.ClusterID) ||
		!strings.Contains(strings.Join(report.Caveats, ""), note) ||
		!strings.Contains(export, saved.SHA256) {
		s.t.Errorf("expected a new ledger that starts with %q, actual %+v\n%.2000s", note, report, export)
	}
	waitUntil(s.t, "no node waits for the old cluster's records", func() bool {
		return !slices.ContainsFunc(
			s.fetchStatus().Nodes,
			func(node api.NodeStatus) bool { return node.Ledger == nil || len(node.Ledger.Gaps) > 0 },
		)
	})
}

func checkClustersAreIsolated(s, old *deployment) {
	t := s.t
	// The old cluster is still running. The new cluster must reject its token and its data directory.
	stale, err := client.New(
		client.Config{Endpoints: s.Directory().URLs(), Token: string(readFile(t, old.path("admin.token")))},
	)
	requireNoError(t, err)
	defer stale.Close()
	_, err = stale.Tokens(clustertest.NewContext(t))
	expectProblem(t, err, api.ProblemUnauthenticated)

	s.Kill()
	requireNoError(t, old.Node("n3").Terminate())
	s.expectCommandError("belongs to ledger quorumgate/"+old.Directory().ID,
		"serve", "--config", s.path("n3", "config.yaml"),
		"--data-dir", old.Node("n3").DataDir)
	requireNoError(t, old.Node("n3").Start())
	if _, err := os.Stat(s.path("n1", "restore.backup")); err == nil {
		t.Error("the backup could start this cluster a second time")
	}
}

func checkRecovery(t *testing.T, old *deployment, spent int64) {
	// The leader has stored every entry, and is the only node that survives.
	leader, err := old.WaitForLeader(clustertest.NewContext(t))
	requireNoError(t, err)
	file := filepath.Join(t.TempDir(), "recovered.backup")
	recoverArgs := []string{"backup", "recover", file, "--config", leader.ConfigPath}
	old.expectCommandError("must be stopped", recoverArgs...)
	for _, node := range old.Nodes() {
		if node != leader {
			requireNoError(t, node.Wipe())
		}
	}
	old.expectCommandError("unavailable", "backup", "save", file)
	requireNoError(t, leader.Terminate())
	export := old.runCommand("evidence", "export", "--offline", "--config", leader.ConfigPath)
	before := runJSON[audit.Report](old, "evidence", "verify", writeFile(t, []byte(export)))
	recovered := runJSON[backup.Summary](old, recoverArgs...)

	s := restoreCluster(t, file, "n1", "n2", "n3")
	if actual := fetchSpentUnits(t, s.Client(), "busy"); actual != spent || !recovered.Recovered {
		t.Errorf("%d were charged before the loss and %d after it: %+v", spent, actual, recovered)
	}
	if after, _ := s.verifyEvidence(); after.Positions.From > before.Positions.To ||
		after.Positions.To <= recovered.Records {
		t.Errorf("the old ledger contains %v and the new one %v", before.Positions, after.Positions)
	}
}
