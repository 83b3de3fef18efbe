package ledger_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

const floodMaxBytes = 512 << 10

func openAtLevel2(t *testing.T, options ledger.Options) *ledger.Ledger {
	l := ledgertest.Open(t, options)
	l.SetLevel(2)
	return l
}

func waitUntilWithinBudget(t *testing.T, l *ledger.Ledger) {
	t.Helper()
	requireNoError(t, l.Sync())
	ledgertest.WaitUntil(t, "the ledger is within its budget", func() bool {
		status := l.Status()
		return status.Bytes <= status.MaxBytes
	})
}

func isRetained(record *fsm.Record) bool {
	return record.Change != nil || record.Decision.Verdict.Allowed && !record.Decision.Replayed
}

// requireRetained checks that l stores every PASS, settlement and change in records, and counts all missing
// records as pruned.
func requireRetained(t *testing.T, l *ledger.Ledger, records []fsm.Record) {
	t.Helper()
	actual, err := readAll(t, l)
	requireNoError(t, err)
	status := l.Status()
	if status.PrunedDenials == 0 || int(status.PrunedDenials)+len(actual) != len(records) || len(status.Gaps) > 0 {
		t.Fatalf("read %d of %d records, with status %+v", len(actual), len(records), status)
	}
	for i := range records {
		if len(actual) > 0 && actual[0].Receipt == records[i].Receipt {
			actual = actual[1:]
		} else if isRetained(&records[i]) {
			t.Fatalf("record %d is missing", i)
		}
	}
}

func TestDenialsAndRepeatsDoNotDisplaceOtherRecords(t *testing.T) {
	t.Parallel()
	for name, records := range map[string][]fsm.Record{
		"one PASS":           ledgertest.GenerateFlood(40_000, 40_000),
		"interleaved PASSes": ledgertest.GenerateFlood(40_000, 50),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directory := t.TempDir()
			l := openAtLevel2(t, ledger.Options{Directory: directory, MaxBytes: floodMaxBytes})
			// The overhead of this many files alone exceeds the budget.
			ledgertest.AppendRecords(l, records, 800)
			waitUntilWithinBudget(t, l)
			requireRetained(t, l, records)
			warnings := l.Status().Warnings
			if len(warnings) != 1 || !strings.Contains(warnings[0], "denials and repeats") {
				t.Errorf("warnings %q, expected one about pruned denials", warnings)
			}
			hashes, tree, err := l.ProveInclusion(t.Context(), 1)
			requireNoError(t, err)
			root := tree.Root()
			requireNoError(
				t, proof.VerifyInclusion(rfc6962.DefaultHasher, 1, tree.End, records[1].Receipt[:], hashes, root[:]),
			)
			for _, position := range []uint64{2, 20} {
				if _, _, err := l.ProveInclusion(t.Context(), position); !errors.Is(err, ledger.ErrNotStored) {
					t.Errorf("proof of pruned record %d: error %v, expected ErrNotHeld", position, err)
				}
			}
		})
	}
}

func TestReadsDuringCompactionSeeEveryPass(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateFlood(30_000, 200)
	l := openAtLevel2(t, ledger.Options{MaxBytes: floodMaxBytes})
	ledgertest.AppendRecords(l, records, 500)
	ledgertest.WaitUntil(t, "the ledger is within its budget", func() bool {
		actual, err := readAll(t, l)
		requireNoError(t, err)
		retainedCount := len(slices.DeleteFunc(actual, func(r fsm.Record) bool { return r.IsPrunable() }))
		if retainedCount != 151 {
			t.Fatalf("read %d PASS and change records, expected 151", retainedCount)
		}
		return l.Status().Bytes <= floodMaxBytes
	})
}

func TestPassesBeyondTheBudgetArePrunedButRecentDenialsStay(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateFlood(20_000, 2)
	l := openAtLevel2(t, ledger.Options{MaxBytes: floodMaxBytes})
	ledgertest.AppendRecords(l, records, 400)
	waitUntilWithinBudget(t, l)
	actual, err := readAll(t, l)
	requireNoError(t, err)
	status := l.Status()
	if status.OldestPosition == 0 || len(status.Warnings) != 2 || actual[len(actual)-400].Number != 19_600 {
		t.Errorf("status %+v, expected the oldest records pruned, two warnings and the newest 400 records", status)
	}
}

func TestLevel1WritesNoCompactedSegment(t *testing.T) {
	t.Parallel()
	l := ledgertest.Open(t, ledger.Options{MaxBytes: floodMaxBytes})
	l.SetLevel(1)
	ledgertest.AppendRecords(l, ledgertest.GenerateFlood(15_000, 50), 800)
	waitUntilWithinBudget(t, l)
	if status := l.Status(); status.PrunedDenials != 0 || status.OldestPosition == 0 {
		t.Errorf("status %+v, expected only whole files to be pruned", status)
	}
}

func TestResumeInsidePrunedRun(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateFlood(20_000, 1000)
	options := ledger.Options{Directory: t.TempDir(), MaxBytes: floodMaxBytes}
	l := openAtLevel2(t, options)
	resumePoint := ledgertest.AppendRecords(l, records[:1555], 1555)
	ledgertest.AppendRecords(l, records[1555:], 800)
	waitUntilWithinBudget(t, l)
	requireNoError(t, l.Close())

	l = ledgertest.Open(t, options)
	requireNoError(t, l.Resume(resumePoint))
	requireRetained(t, l, records[:1555])
	ledgertest.AppendRecords(l, records[1555:], 900)
	waitUntilWithinBudget(t, l)
	requireRetained(t, l, records)
}

func TestOpenDeletesTheSourcesOfAnInterruptedMerge(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateFlood(16_000, 1000)
	options, originalDirectory := ledger.Options{Directory: t.TempDir(), MaxBytes: floodMaxBytes}, t.TempDir()
	original := ledgertest.Open(t, ledger.Options{Directory: originalDirectory})
	ledgertest.AppendRecords(original, records, 800)
	requireNoError(t, original.Close())
	l := openAtLevel2(t, options)
	resumePoint := ledgertest.AppendRecords(l, records, 800)
	waitUntilWithinBudget(t, l)
	requireNoError(t, l.Close())
	expectedFiles := listSegmentFiles(t, options.Directory)
	for _, path := range listSegmentFiles(t, originalDirectory) {
		if err := os.Link(path, filepath.Join(options.Directory, filepath.Base(path))); !errors.Is(err, os.ErrExist) {
			requireNoError(t, err)
		}
	}

	l = ledgertest.Open(t, options)
	requireNoError(t, l.Resume(resumePoint))
	requireRetained(t, l, records)
	if actualFiles := listSegmentFiles(t, options.Directory); !slices.Equal(actualFiles, expectedFiles) {
		t.Errorf("files %v, expected %v", actualFiles, expectedFiles)
	}
}

func TestGapIsFilledFromACompactedPeer(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateFlood(20_000, 1000)
	peer := openAtLevel2(t, ledger.Options{MaxBytes: floodMaxBytes})
	resumePoints := map[int][]byte{2777: ledgertest.AppendRecords(peer, records[:2777], 2777)}
	resumePoints[20_000] = ledgertest.AppendRecords(peer, records[2777:], 20_000-2777)
	waitUntilWithinBudget(t, peer)
	// Every bound except 0, 1002 and 20,000 is inside one of the peer's pruned runs.
	for _, gap := range [][2]int{{0, 2777}, {1002, 2777}, {1500, 2777}, {2500, 2777}, {1500, 20_000}} {
		t.Run(fmt.Sprint(gap), func(t *testing.T) {
			l := openAtLevel2(t, newOptionsWithPeers(t, t.TempDir(), peer))
			ledgertest.AppendRecords(l, records[:gap[0]], 300)
			requireNoError(t, l.Resume(resumePoints[gap[1]]))
			waitUntilNoGaps(t, l)
			requireRetained(t, l, records[:gap[1]])
		})
	}

	t.Run("a complete copy is preferred", func(t *testing.T) {
		completePeer := ledgertest.Open(t, ledger.Options{})
		ledgertest.AppendRecords(completePeer, records[:3000], 1000)
		l := openAtLevel2(t, newOptionsWithPeers(t, t.TempDir(), peer, completePeer))
		requireNoError(t, l.Resume(resumePoints[2777]))
		waitUntilNoGaps(t, l)
		requireRecords(t, l, records[:2777])
	})
}

func TestFailedDeletionIsRetried(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateRecords(20, 6000)
	options := ledger.Options{Directory: t.TempDir(), MaxBytes: 400 << 10}
	l := ledgertest.Open(t, options)
	ledgertest.AppendRecords(l, records[:1000], 500)
	requireNoError(t, l.Sync())
	// A directory that is not empty cannot be deleted, even by root.
	files := listSegmentFiles(t, options.Directory)
	requireNoError(t, os.Remove(files[0]))
	requireNoError(t, os.MkdirAll(filepath.Join(files[0], "child"), 0o700))
	ledgertest.AppendRecords(l, records[1000:], 500)
	ledgertest.WaitUntil(t, "the next file is deleted and the floor is saved", func() bool {
		state, _ := os.ReadFile(filepath.Join(options.Directory, "state.json"))
		return !slices.Contains(listSegmentFiles(t, options.Directory), files[1]) &&
			!strings.Contains(string(state), `"floor":0`)
	})
	requireNoError(t, os.Remove(filepath.Join(files[0], "child")))
	ledgertest.WaitUntil(t, "the first file is deleted", func() bool {
		return !slices.Contains(listSegmentFiles(t, options.Directory), files[0])
	})
}

func TestRepairRejectsAPassPrunedAsADenial(t *testing.T) {
	t.Parallel()
	// After pruning, these records simulate a peer that hides the PASS at position 1001.
	records := ledgertest.GenerateFlood(15_000, 1000)
	records[1001].Decision.Verdict.Allowed = false
	records[1001].Receipt = records[1001].ComputeReceipt()
	peer := openAtLevel2(t, ledger.Options{MaxBytes: floodMaxBytes})
	resumePoint := ledgertest.AppendRecords(peer, records[:2500], 2500)
	ledgertest.AppendRecords(peer, records[2500:], 2500)
	waitUntilWithinBudget(t, peer)

	options := newOptionsWithPeers(t, t.TempDir(), peer)
	var attemptCount atomic.Int32
	listPeers := options.Peers
	options.Peers = func() []string {
		attemptCount.Add(1)
		return listPeers()
	}
	l := openAtLevel2(t, options)
	requireNoError(t, l.Resume(resumePoint))
	ledgertest.WaitUntil(t, "repair retries or ends", func() bool {
		return attemptCount.Load() > 1 || len(l.Status().Gaps) == 0
	})
	if gaps := l.Status().Gaps; len(gaps) != 1 || gaps[0].To != 2500 {
		t.Errorf("gaps %v, expected the first 2,500 records", gaps)
	}
}
