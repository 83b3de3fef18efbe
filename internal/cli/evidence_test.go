package cli_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/manifest"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const evidencePolicy = `version: 1
tiers: [{name: free, limits: [{name: base, capacity: 20, refill: 20/300ms}]}]`

// evidenceFixture is a cluster and every verdict that the test has received from it.
type evidenceFixture struct {
	cluster      *localcluster.Cluster
	requestCount int
	verdicts     map[string]client.Verdict
	endPosition  uint64
}

func startEvidenceFixture(t *testing.T, options localcluster.Options) *evidenceFixture {
	if options.Policy == nil {
		options.Policy = []byte(evidencePolicy)
	}
	return &evidenceFixture{cluster: clustertest.Start(t, options), verdicts: map[string]client.Verdict{}}
}

// collectVerdicts sends requests until it has received count more verdicts. It may run in its own goroutine.
func (fixture *evidenceFixture) collectVerdicts(t *testing.T, count int) {
	gateway := fixture.cluster.Client()
	ctx, targetCount := clustertest.NewContext(t), len(fixture.verdicts)+count
	for len(fixture.verdicts) < targetCount {
		if ctx.Err() != nil {
			t.Error("timed out waiting for verdicts")
			return
		}
		requests := make([]client.Request, min(100, count))
		for i := range requests {
			fixture.requestCount++
			requests[i] = client.Request{
				TenantID:    "acme",
				PrincipalID: fmt.Sprint("u", fixture.requestCount%3),
				RequestID:   fmt.Sprint("r-", fixture.requestCount),
				CostUnits:   1,
			}
		}
		for i, result := range gateway.ConsumeBatch(ctx, requests) {
			if _, denied := errors.AsType[*client.DeniedError](result.Err); denied || result.Err == nil {
				fixture.verdicts[requests[i].RequestID], fixture.endPosition = result.Verdict, max(fixture.endPosition,
					result.Verdict.LedgerPosition+1)
			}
		}
	}
}

func (fixture *evidenceFixture) requireEveryVerdictInEveryLedger(t *testing.T) {
	t.Helper()
	for _, ledger := range fixture.cluster.AdminClient().Ledgers() {
		waitUntil(t, ledger.URL()+" has a complete ledger", func() bool {
			status, err := ledger.Status(t.Context())
			return err == nil && status.Records >= fixture.endPosition && len(status.Gaps) == 0
		})
		var records []client.Record
		for record, err := range ledger.Records(t.Context(), client.EvidenceQuery{}) {
			if requireNoError(t, err); record.Position != uint64(len(records)) {
				t.Fatalf("%s has record %d at index %d", ledger.URL(), record.Position, len(records))
			}
			records = append(records, record)
		}
		for id, verdict := range fixture.verdicts {
			r := records[verdict.LedgerPosition]
			if r.ReceiptSHA256 != verdict.ReceiptSHA256 || r.Outcome != verdict.Outcome ||
				r.RequestIDSHA256 != fsm.ComputeDigest(id).String() {
				t.Fatalf("%s has %+v for %+v", ledger.URL(), r, verdict)
			}
		}
	}
}

func (fixture *evidenceFixture) verifyExport(t *testing.T, args ...string) (report audit.Report) {
	t.Helper()
	requireNoError(t,
		json.Unmarshal(fixture.runEvidenceCommand(t, append([]string{"verify", "--json"}, args...)...), &report))
	return report
}

func (fixture *evidenceFixture) newCommand(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(
		t.Context(),
		clustertest.BuildBinary(t),
		append([]string{"--cluster", fixture.cluster.Dir(), "evidence"}, args...)...)
}

// runEvidenceCommand runs an `evidence` subcommand, requires it to succeed, and returns its standard output.
func (fixture *evidenceFixture) runEvidenceCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := fixture.newCommand(t, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, output, &stderr)
	}
	return output
}

func TestEvidenceRetainsEveryAcknowledgedDecision(t *testing.T) {
	t.Parallel()
	fixture := startEvidenceFixture(t, localcluster.Options{ServeFlags: []string{"--snapshot-bytes=32KiB"}})
	nodes := fixture.cluster.Nodes()
	fixture.collectVerdicts(t, 500)

	// The other nodes compact their logs while this node is down, so it must catch up from a snapshot.
	laggingNode := nodes[2]
	requireNoError(t, laggingNode.Kill())
	for snapshots, last := 0, uint64(0); snapshots < 3 && !t.Failed(); {
		fixture.collectVerdicts(t, 300)
		leader, err := fixture.cluster.WaitForLeader(clustertest.NewContext(t))
		requireNoError(t, err)
		status, err := leader.FetchStatus(t.Context())
		requireNoError(t, err)
		for _, node := range status.Nodes {
			if node.Name == leader.Name && node.SnapshotIndex > last {
				snapshots, last = snapshots+1, node.SnapshotIndex
			}
		}
	}
	requireNoError(t, laggingNode.Start())
	waitForLog(t, laggingNode, "fetched ledger records from a peer")

	var waitGroup sync.WaitGroup
	waitGroup.Go(func() { fixture.collectVerdicts(t, 1000) })
	for _, node := range nodes {
		requireNoError(t, node.Kill())
	}
	for _, node := range nodes {
		requireNoError(t, node.Start())
	}
	waitGroup.Wait()
	fixture.requireEveryVerdictInEveryLedger(t)

	// The export reads a truncated segment's records from another node, and the damaged node then repairs its
	// copy.
	segments, err := filepath.Glob(filepath.Join(nodes[0].DataDir, "ledger", "*.seg"))
	requireNoError(t, err)
	requireNoError(t, os.Truncate(segments[0], 100))
	export := filepath.Join(t.TempDir(), "export.jsonl")
	fixture.runEvidenceCommand(t, "export", "--output", export)
	report := fixture.verifyExport(t, export)
	if !report.Contiguous || report.Positions.From != 0 || report.Positions.To < fixture.endPosition {
		t.Errorf("%+v", report)
	}
	fixture.requireEveryVerdictInEveryLedger(t)
}

func TestEvidenceVerifiesAfterPruningAndWarnsOfLaggingArchive(t *testing.T) {
	t.Parallel()
	// Every request passes, so there are no denials to prune and the size limit must delete entire segments.
	const policy = "version: 1\ntiers: [{name: free, limits: [{name: base, capacity: 1000000, refill: 1000000/1s}]}]"
	fixture := startEvidenceFixture(t, localcluster.Options{
		NodeCount: 1, Policy: []byte(policy), ServeFlags: []string{"--evidence-max-bytes=1MiB"},
	})
	ledger := fixture.cluster.AdminClient().Ledgers()[0]
	requireNoError(t, ledger.NoteFollower(t.Context(), "slow", 1))
	waitUntil(t, "records are pruned", func() bool {
		fixture.collectVerdicts(t, 2000)
		status, err := ledger.Status(t.Context())
		return t.Failed() || err == nil && status.OldestPosition > 0
	})
	waitUntil(t, "pruning is done", func() bool {
		status, err := ledger.Status(t.Context())
		return err == nil && status.Bytes <= status.MaxBytes
	})
	export := filepath.Join(t.TempDir(), "export.jsonl")
	fixture.runEvidenceCommand(t, "export", "--output", export)
	if report := fixture.verifyExport(t, export); report.Positions.From == 0 ||
		report.Positions.To < fixture.endPosition ||
		!strings.Contains(fmt.Sprint(report.Caveats), "pruned") {
		t.Errorf("%+v", report)
	}
	assertCommandFails(t, "no record since", fixture.cluster.Dir(), "evidence", "show", "r-1")
	const warning = "has not reached record 1, which has been pruned"
	if status := requireSuccess(t, fixture.cluster.Dir(), "status", "--json"); !strings.Contains(status, warning) {
		t.Error(status)
	}
	fixture.runEvidenceCommand(t, "forget", "slow")
	if status := requireSuccess(t, fixture.cluster.Dir(), "status", "--json"); strings.Contains(status, warning) {
		t.Error(status)
	}
}

// followUntilCaughtUp runs `evidence export --follow` until a node reports that the archive contains every
// verdict, and then sends it stopSignal.
func (fixture *evidenceFixture) followUntilCaughtUp(
	t *testing.T, archive string, stopSignal os.Signal, whileFollowing func(),
) {
	t.Helper()
	follower := fixture.newCommand(t, "export", "--follow", "--output", archive)
	requireNoError(t, follower.Start())
	whileFollowing()
	waitUntil(t, "the archive has caught up", func() bool {
		status, err := fixture.cluster.AdminClient().Ledgers()[2].Status(t.Context())
		return err == nil && len(status.Followers) == 1 && status.Followers[0].Position >= fixture.endPosition
	})
	requireNoError(t, follower.Process.Signal(stopSignal))
	if err := follower.Wait(); stopSignal != os.Kill {
		requireNoError(t, err)
	}
}

func TestEvidenceCommands(t *testing.T) {
	t.Parallel()
	fixture := startEvidenceFixture(t, localcluster.Options{})
	dir, nodes := fixture.cluster.Dir(), fixture.cluster.Nodes()
	fixture.collectVerdicts(t, 100)
	var auditManifest manifest.Manifest
	requireNoError(t,
		json.Unmarshal(fixture.runEvidenceCommand(t, "manifest", "--json", "--patience=1m"), &auditManifest))
	outagePattern := regexp.MustCompile(`again|charged|unavailable`)
	for _, replay := range auditManifest.Replays {
		// A busy machine may lose its leader in the middle of a replay.
		if replay.Outcome != manifest.Passed &&
			(replay.Outcome != manifest.NotRun || !outagePattern.MatchString(replay.Detail)) {
			t.Errorf("%+v", replay)
		}
	}
	if len(auditManifest.Replays) != 4 || len(auditManifest.Nodes) != 3 || auditManifest.Nodes[0].Build == nil ||
		auditManifest.Policy.Text != evidencePolicy {
		t.Errorf("%+v", auditManifest)
	}

	archive := filepath.Join(t.TempDir(), "archive.jsonl")
	fixture.followUntilCaughtUp(t, archive, os.Kill, func() { fixture.collectVerdicts(t, 100) })
	truncatedArchive, err := os.OpenFile(archive, os.O_APPEND|os.O_WRONLY, 0)
	requireNoError(t, err)
	_, err = truncatedArchive.WriteString(`{"kind":"decision","posi`)
	requireNoError(t, errors.Join(err, truncatedArchive.Close()))
	assertCommandFails(t, "truncated", dir, "evidence", "verify", archive)
	fixture.collectVerdicts(t, 100)
	fixture.followUntilCaughtUp(t, archive, os.Interrupt, func() {
		requireNoError(t, nodes[0].Kill())
		fixture.collectVerdicts(t, 100)
	})
	requireNoError(t, os.Rename(archive, archive+".1"))
	fixture.collectVerdicts(t, 100)
	fixture.followUntilCaughtUp(t, archive, os.Interrupt, func() {})
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	requireNoError(t, os.WriteFile(checkpoint, []byte(auditManifest.Checkpoint), 0o600))
	report := fixture.verifyExport(t, archive+".1", archive, "--checkpoint", checkpoint)
	if !report.Contiguous || report.Positions.From != 0 ||
		report.Positions.To < fixture.endPosition {
		t.Errorf("%+v", report)
	}
	assertCommandFails(t, "beginning is missing", dir, "evidence", "verify", archive)
	fixture.verifyExport(t, archive, "--piece")
	assertCommandFails(t, "never overwritten", dir, "evidence", "export", "--output", archive)

	// The last node records an ERROR without a quorum, and serves it once it has one again.
	requireNoError(t, nodes[1].Kill())
	waitUntil(t, "n3 has no leader", func() bool {
		output, _ := runCommand(t, dir, "status")
		return strings.Contains(output, "there is no leader")
	})
	_, _ = runCommand(t, dir, "consume", "acme", "--cost=1", "--id=lost")
	if output, _ := runCommand(t, dir, "evidence", "show", "lost"); !strings.Contains(output, "export --offline") {
		t.Errorf("without a quorum, expected a pointer to the offline export: %s", output)
	}
	requireNoError(t, nodes[1].Start())
	waitUntil(t, "an ERROR response is shown", func() bool {
		output, _ := runCommand(t, dir, "evidence", "show", "lost")
		return strings.Contains(output, "ERROR from n3")
	})
	var passedID, failedID string
	for id, verdict := range fixture.verdicts {
		if verdict.Allowed {
			passedID = id
		} else {
			failedID = id
		}
	}
	output := string(fixture.runEvidenceCommand(t, "show", fixture.verdicts[passedID].ReceiptSHA256))
	if !strings.Contains(output, "PASS") ||
		!strings.Contains(output, "verified: record") {
		t.Error(output)
	}
	log := filepath.Join(t.TempDir(), "access.log")
	line := func(id string) string {
		return fmt.Sprintf(`{"time":%q,"request_id":%q,"dispatched":true}`+"\n",
			time.Now().Add(-time.Millisecond).Format(time.RFC3339Nano), id)
	}
	requireNoError(t, os.WriteFile(log, []byte(line(passedID)+line(failedID)+line("lost")), 0o600))
	for _, finding := range []string{
		`:2: a request, with the id "` + failedID + `", was dispatched after FAIL`,
		"was dispatched after ERROR",
		"findings: 2)",
	} {
		assertCommandFails(t, finding, dir, "evidence", "reconcile", log, "--partial")
	}
}
