package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func TestOfflineExportContainsEveryCommittedRecord(t *testing.T) {
	t.Parallel()
	fixture := startEvidenceFixture(t, localcluster.Options{ServeFlags: []string{"--snapshot-bytes=32KiB"}})
	node := fixture.cluster.Nodes()[0]
	fixture.collectVerdicts(t, 1000)
	// Reading the ledger also flushes it.
	fixture.requireEveryVerdictInEveryLedger(t)
	exportArgs := []string{"evidence", "export", "--offline", "--config", node.ConfigPath}
	assertCommandFails(t, "the node must be stopped", fixture.cluster.Dir(), exportArgs...)
	checkpointPath := filepath.Join(t.TempDir(), "checkpoint")
	requireNoError(t, os.WriteFile(checkpointPath, fixture.runEvidenceCommand(t, "checkpoint"), 0o600))
	for _, other := range fixture.cluster.Nodes() {
		requireNoError(t, other.Kill())
	}
	requireCompleteExport := func() {
		t.Helper()
		exportPath := filepath.Join(t.TempDir(), "export.jsonl")
		requireSuccess(t, fixture.cluster.Dir(), append(exportArgs, "--output", exportPath)...)
		report := fixture.verifyExport(t, "--checkpoint", checkpointPath, exportPath)
		if !report.Contiguous || report.Positions.To < fixture.endPosition {
			t.Errorf("report %+v, expected %d records", report, fixture.endPosition)
		}
	}
	requireCompleteExport()

	// A start without a quorum deletes the records after the snapshot from the ledger.
	requireNoError(t, node.Start())
	waitUntil(t, "the node has started again", func() bool {
		return strings.Count(node.ReadLogTail(10_000), "serving") >= 2
	})
	requireNoError(t, node.Terminate())
	requireCompleteExport()
}

func TestFailedLedgerSyncExitsTheNode(t *testing.T) {
	t.Parallel()
	fixture := startEvidenceFixture(t,
		localcluster.Options{NodeCount: 1, ServeFlags: []string{"--snapshot-bytes=32KiB"}})
	node := fixture.cluster.Nodes()[0]
	// The null device accepts writes and fails every sync. A snapshot starts a segment at one of these positions.
	for position := range 3000 {
		path := filepath.Join(node.DataDir, "ledger", fmt.Sprintf("%020d.seg", position+1))
		if err := os.Symlink(os.DevNull, path); !os.IsExist(err) {
			requireNoError(t, err)
		}
	}
	gateway := fixture.cluster.Client()
	requestCount := 0
	waitUntil(t, "the node exits", func() bool {
		requestCount++
		_, _ = gateway.Consume(clustertest.NewContext(t), client.Request{
			TenantID: "acme", PrincipalID: "u", RequestID: fmt.Sprint("r-", requestCount), CostUnits: 1,
		})
		return !node.Running()
	})
	if err := node.Wait(); err == nil || !strings.Contains(node.ReadLogTail(20), "syncing a segment") {
		t.Errorf("exit error %v, expected a failed sync in:\n%s", err, node.ReadLogTail(20))
	}
}
