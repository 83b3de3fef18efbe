package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func TestPruningDenialsRetainsAnotherTenantsPass(t *testing.T) {
	t.Parallel()
	const policy = "version: 1\ntiers: [{name: free, limits: [{name: base, capacity: 1, refill: 1/1h}]}]"
	cluster := clustertest.Start(t, localcluster.Options{
		NodeCount:  1,
		Policy:     []byte(policy),
		ServeFlags: []string{"--evidence-max-bytes=1MiB", "--snapshot-bytes=1MiB"},
	})
	fixture, node := &evidenceFixture{cluster: cluster}, cluster.Nodes()[0]
	clustertest.DecideRequests(t, cluster,
		client.Request{TenantID: "a", PrincipalID: "p", RequestID: "kept", CostUnits: 1})
	for batch := range 40 {
		requests := make([]client.Request, 1000)
		for i := range requests {
			id := fmt.Sprint("r-", batch*1000+i)
			requests[i] = client.Request{TenantID: "b", PrincipalID: "p", RequestID: id, CostUnits: 1}
		}
		clustertest.DecideRequests(t, cluster, requests...)
	}
	clustertest.DecideRequests(t, cluster,
		client.Request{TenantID: "c", PrincipalID: "p", RequestID: "last", CostUnits: 1})
	requirePassIsKept := func() {
		t.Helper()
		waitUntil(t, "the ledger is within its budget", func() bool {
			status, err := cluster.AdminClient().Ledgers()[0].Status(t.Context())
			return err == nil && status.Records > 40_000 && len(status.Warnings) > 0 && status.Bytes <= status.MaxBytes
		})
		output := string(fixture.runEvidenceCommand(t, "show", "kept"))
		if !strings.Contains(output, "PASS") || !strings.Contains(output, "verified") {
			t.Errorf("show printed %q, expected a PASS with its proof", output)
		}
	}
	requirePassIsKept()
	requireNoError(t, node.Kill())
	requireNoError(t, node.Start())
	requirePassIsKept()
	assertCommandFails(t, "pruned for size", cluster.Dir(), "evidence", "show", "r-7")

	directory := t.TempDir()
	exportPath, logPath := filepath.Join(directory, "export"), filepath.Join(directory, "log")
	policyPath := filepath.Join(directory, "policy")
	fixture.runEvidenceCommand(t, "export", "--output", exportPath)
	if report := fixture.verifyExport(t, exportPath); report.PrunedDenials == 0 ||
		report.UnconfirmedPrunedDenials > 0 ||
		report.Decisions+report.PrunedDenials < 40_002 {
		t.Errorf("report %+v, expected 40,002 decisions, some of them pruned", report)
	}
	logLine := fmt.Sprintf(`{"time": %d, "request_id": "r-7", "dispatched": true}`, time.Now().Unix())
	requireNoError(t, os.WriteFile(logPath, []byte(logLine), 0o600))
	assertCommandFails(t, "denials have been pruned", cluster.Dir(), "evidence", "reconcile", "--partial", logPath)
	requireNoError(t, os.WriteFile(policyPath, []byte(policy), 0o600))
	output := requireSuccess(t, cluster.Dir(), "policy", "simulate", policyPath)
	if !strings.Contains(output, "pruned for size") {
		t.Errorf("simulate printed %q, expected a note about pruned denials", output)
	}
}
