package ledger_test

import (
	"context"
	"errors"
	"math"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readAll reads all records in short ranges, and fails the test if a decision has no policy record.
func readAll(t *testing.T, l *ledger.Ledger) (records []fsm.Record, err error) {
	for position := uint64(0); ; {
		result, err := l.Read(
			t.Context(),
			ledger.ReadRequest{From: position, To: math.MaxUint64, Visit: func(record, policy *fsm.Record) bool {
				if record.Change == nil &&
					(policy == nil || policy.Receipt != record.Decision.Verdict.Label.Policy.Receipt) {
					t.Errorf("record %d has no policy record", record.Number)
				}
				records = append(records, *record)
				return len(records)%333 != 0
			}},
		)
		if errors.Is(err, ledger.ErrNotStored) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		position = result.EndFrontier.End
	}
}

func requireRecords(t *testing.T, l *ledger.Ledger, expected []fsm.Record) {
	t.Helper()
	actual, err := readAll(t, l)
	requireNoError(t, err)
	if len(actual) != len(expected) {
		t.Fatalf("the ledger has %d records, expected %d", len(actual), len(expected))
	}
	for i := range expected {
		if actual[i].Receipt != expected[i].Receipt || actual[i].ComputeReceipt() != expected[i].Receipt {
			t.Fatalf("actual  %+v\nexpected %+v", actual[i], expected[i])
		}
	}
}

func waitUntilNoGaps(t *testing.T, l *ledger.Ledger) {
	t.Helper()
	ledgertest.WaitUntil(t, "no gap is left", func() bool { return len(l.Status().Gaps) == 0 })
}

// newOptionsWithPeers serves each of peers on a loopback port, and returns options that list them in order.
func newOptionsWithPeers(t *testing.T, directory string, peers ...*ledger.Ledger) ledger.Options {
	var addresses []string
	for _, peer := range peers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		requireNoError(t, err)
		go peer.Serve(listener)
		addresses = append(addresses, listener.Addr().String())
	}
	return ledger.Options{
		Directory: directory,
		Peers:     func() []string { return addresses },
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
}

func listSegmentFiles(t *testing.T, directory string) []string {
	files, err := filepath.Glob(filepath.Join(directory, "*.seg"))
	requireNoError(t, err)
	return files
}

func flipByte(t *testing.T, path string, fraction float64) {
	content, err := os.ReadFile(path)
	requireNoError(t, err)
	content[int(float64(len(content)-1)*fraction)] ^= 0x10
	requireNoError(t, os.WriteFile(path, content, 0o600))
}

func TestRecordsRoundTrip(t *testing.T) {
	records := ledgertest.GenerateRecords(1, 6500)
	l := ledgertest.Open(t, ledger.Options{})
	ledgertest.AppendRecords(l, records[:3000], 701)
	requireRecords(t, l, records[:3000])
	ledgertest.AppendRecords(l, records[3000:], math.MaxInt)
	requireRecords(t, l, records)
}

func TestInclusionProofsVerifyWithMerkleLibrary(t *testing.T) {
	records := ledgertest.GenerateRecords(2, 301)
	l := ledgertest.Open(t, ledger.Options{})
	ledgertest.AppendRecords(l, records, 37)
	requireNoError(t, l.Sync())
	for i := range records {
		hashes, tree, err := l.ProveInclusion(t.Context(), uint64(i))
		requireNoError(t, err)
		root := tree.Root()
		requireNoError(
			t,
			proof.VerifyInclusion(
				rfc6962.DefaultHasher, uint64(i), uint64(len(records)), records[i].Receipt[:], hashes, root[:],
			),
		)
	}
	if _, _, err := l.ProveInclusion(t.Context(), 301); !errors.Is(err, ledger.ErrNotStored) {
		t.Errorf("a proof beyond the end: %v", err)
	}
}

func TestPowerLossAffectsOnlyRecordsInRaftLog(t *testing.T) {
	records := ledgertest.GenerateRecords(3, 3000)
	for _, kept := range []float64{0, 0.5, 1} {
		directory := t.TempDir()
		l := ledgertest.Open(t, ledger.Options{Directory: directory})
		resumePoint := ledgertest.AppendRecords(l, records[:1500], 1000)
		requireNoError(t, l.Close())
		last := listSegmentFiles(t, directory)[1]
		info, err := os.Stat(last)
		requireNoError(t, err)
		requireNoError(t, os.Truncate(last, int64(float64(info.Size())*kept)))

		l = ledgertest.Open(t, ledger.Options{Directory: directory})
		requireNoError(t, l.Resume(resumePoint))
		ledgertest.AppendRecords(l, records[1000:], 800)
		requireRecords(t, l, records)
		requireNoError(t, l.Close())

		// Without a snapshot the whole log is replayed.
		l = ledgertest.Open(t, ledger.Options{Directory: directory})
		ledgertest.AppendRecords(l, records, 900)
		requireRecords(t, l, records)
		if entries, _ := os.ReadDir(directory); len(entries) != 5 {
			t.Errorf("expected four segments and the state, actual %v", entries)
		}
	}
}

func TestRepairRejectsForkedPeer(t *testing.T) {
	records := ledgertest.GenerateRecords(4, 4000)
	forkedPeer := ledgertest.Open(t, ledger.Options{})
	leader, follower := ledgertest.Open(t, ledger.Options{}), ledgertest.Open(t, ledger.Options{})
	ledgertest.AppendRecords(forkedPeer, ledgertest.GenerateRecords(5, 4000), 1000)
	resumePoint := ledgertest.AppendRecords(leader, records[:3500], 3500)
	// This peer has different segment boundaries, and the resume point is inside its active segment.
	ledgertest.AppendRecords(follower, records[:3900], 1403)

	l := ledgertest.Open(t, newOptionsWithPeers(t, t.TempDir(), forkedPeer, follower))
	ledgertest.AppendRecords(l, records[:500], 300)
	requireNoError(t, l.Resume(resumePoint))
	ledgertest.AppendRecords(l, records[3500:], 300)
	waitUntilNoGaps(t, l)
	requireRecords(t, l, records)
}

func TestCorruptSegmentIsNotReturnedAndIsRepaired(t *testing.T) {
	records := ledgertest.GenerateRecords(6, 3000)
	healthyPeer := ledgertest.Open(t, ledger.Options{})
	ledgertest.AppendRecords(healthyPeer, records, 1300)
	for _, offsetFraction := range []float64{0, 0.002, 0.5, 0.98} {
		directory := t.TempDir()
		l := ledgertest.Open(t, newOptionsWithPeers(t, directory, healthyPeer))
		ledgertest.AppendRecords(l, records, 1000)
		requireNoError(t, l.Sync())
		flipByte(t, listSegmentFiles(t, directory)[1], offsetFraction)
		if actual, err := readAll(t, l); err == nil || !reflect.DeepEqual(actual, records[:len(actual)]) {
			t.Fatalf("corruption at %v: read %d records, with error %v", offsetFraction, len(actual), err)
		}
		waitUntilNoGaps(t, l)
		requireRecords(t, l, records)
	}
}

func TestCorruptSegmentIsNotServedToPeer(t *testing.T) {
	directory := t.TempDir()
	peer := ledgertest.Open(t, ledger.Options{Directory: directory})
	resumePoint := ledgertest.AppendRecords(peer, ledgertest.GenerateRecords(7, 2000), 1000)
	requireNoError(t, peer.Sync())
	flipByte(t, listSegmentFiles(t, directory)[0], 0.5)
	l := ledgertest.Open(t, newOptionsWithPeers(t, t.TempDir(), peer))
	requireNoError(t, l.Resume(resumePoint))
	ledgertest.WaitUntil(t, "the peer detects the corruption", func() bool { return len(peer.Status().Gaps) == 1 })
	if gaps := l.Status().Gaps; len(gaps) != 1 || gaps[0].To != 1000 {
		t.Errorf("gaps %v, expected the first thousand", gaps)
	}
	if kept, _ := filepath.Glob(filepath.Join(directory, "*.damaged")); len(kept) != 1 {
		ledgertest.WaitUntil(t, "the corrupt file is quarantined", func() bool {
			kept, _ = filepath.Glob(filepath.Join(directory, "*.damaged"))
			return len(kept) == 1
		})
	}
}

func TestFilesModifiedWhileStoppedAreRepaired(t *testing.T) {
	records := ledgertest.GenerateRecords(8, 4000)
	healthyPeer, otherDir := ledgertest.Open(t, ledger.Options{}), t.TempDir()
	ledgertest.AppendRecords(healthyPeer, records, 1300)
	other := ledgertest.Open(t, ledger.Options{Directory: otherDir})
	ledgertest.AppendRecords(other, ledgertest.GenerateRecords(9, 4000), 1000)
	requireNoError(t, other.Close())

	options := newOptionsWithPeers(t, t.TempDir(), healthyPeer)
	l := ledgertest.Open(t, options)
	resumePoint := ledgertest.AppendRecords(l, records, 1000)
	requireNoError(t, l.Close())
	files := listSegmentFiles(t, options.Directory)
	requireNoError(t, os.Remove(files[0]))
	flipByte(t, files[1], 1)
	requireNoError(t, os.Rename(listSegmentFiles(t, otherDir)[3], files[3]))

	l = ledgertest.Open(t, options)
	requireNoError(t, l.Resume(resumePoint))
	ledgertest.WaitUntil(t, "the original records are restored", func() bool {
		var actual []fsm.Record
		_, err := l.Read(
			t.Context(),
			ledger.ReadRequest{
				To:    4000,
				Visit: func(r, _ *fsm.Record) bool { actual = append(actual, *r); return true },
			},
		)
		return err == nil && reflect.DeepEqual(actual, records)
	})
}

func TestPruningKeepsNewestRecordsAndWarnsAboutFollowers(t *testing.T) {
	records := ledgertest.GenerateRecords(10, 6000)
	options := ledger.Options{Directory: t.TempDir(), MaxBytes: 400 << 10}
	l := ledgertest.Open(t, options)
	requireNoError(t, l.UpdateFollower("archive", 10))
	requireNoError(t, l.UpdateFollower("prompt", 5990))
	ledgertest.AppendRecords(l, records[:2500], 500)
	requireNoError(t, l.Sync())
	if status := l.Status(); len(status.Warnings) != 1 ||
		!strings.Contains(status.Warnings[0], `"archive" has not reached record 10, which will be pruned`) {
		t.Errorf("before pruning: %+v", status)
	}
	resumePoint := ledgertest.AppendRecords(l, records[2500:], 500)
	ledgertest.WaitUntil(
		t, "the ledger is within its budget", func() bool { return l.Status().Bytes <= options.MaxBytes },
	)
	requireNoError(t, l.Close())

	l = ledgertest.Open(t, options)
	requireNoError(t, l.Resume(resumePoint))
	status := l.Status()
	if status.OldestPosition == 0 || status.OldestAtMs != records[status.OldestPosition].CalendarMs ||
		len(status.Warnings) != 2 || !strings.Contains(status.Warnings[0], "evidence.max_bytes") ||
		!strings.HasSuffix(status.Warnings[1], "has been pruned") {
		t.Errorf("after pruning: %+v", status)
	}
	requireRecords(t, l, records[status.OldestPosition:])

	// A new node fetches the retained records, and does not wait for the pruned ones.
	joiningNode := ledgertest.Open(t, newOptionsWithPeers(t, t.TempDir(), ledgertest.Open(t, ledger.Options{}), l))
	requireNoError(t, joiningNode.Resume(resumePoint))
	waitUntilNoGaps(t, joiningNode)
	requireRecords(t, joiningNode, records[status.OldestPosition:])
}

func TestIdleLedgerIsPrunedByAge(t *testing.T) {
	directory := t.TempDir()
	l := ledgertest.Open(t, ledger.Options{Directory: directory, MaxAge: 100 * time.Millisecond})
	ledgertest.AppendRecords(l, ledgertest.GenerateRecords(11, 100), math.MaxInt)
	ledgertest.WaitUntil(
		t, "every segment is pruned",
		func() bool { return l.Status().OldestPosition == 100 && len(listSegmentFiles(t, directory)) == 0 },
	)
	if gaps := l.Status().Gaps; len(gaps) > 0 {
		t.Errorf("gaps %v", gaps)
	}
}

func TestWallClockAheadOfClusterTimePrunesNothing(t *testing.T) {
	l := ledgertest.Open(t, ledger.Options{Directory: t.TempDir(), MaxAge: time.Hour})
	clusterMs := time.Now().Add(-48 * time.Hour).UnixMilli()
	l.SetCalendarTime(clusterMs)
	record := fsm.Record{CalendarMs: clusterMs, Change: &fsm.ChangeRecord{Kind: fsm.RecordMembership}}
	record.Receipt = record.ComputeReceipt()
	l.Append(&record)
	l.CreateResumePoint()
	requireNoError(t, l.Sync())
	// Maintenance runs at least once during the sleep.
	time.Sleep(time.Second)
	if l.Status().OldestPosition != 0 {
		t.Fatal("a record that is new by the cluster's time was pruned")
	}
	l.SetCalendarTime(time.Now().UnixMilli())
	ledgertest.WaitUntil(t, "the record is pruned", func() bool { return l.Status().OldestPosition == 1 })
}

func TestTransientWriteFailureLosesNoRecords(t *testing.T) {
	records, directory := ledgertest.GenerateRecords(12, 2000), t.TempDir()
	l := ledgertest.Open(t, ledger.Options{Directory: directory})
	blockingDirectory := filepath.Join(directory, "00000000000000001000.seg")
	requireNoError(t, os.Mkdir(blockingDirectory, 0o700))
	ledgertest.AppendRecords(l, records, 1000)
	if l.Sync() == nil || l.Err() == nil {
		t.Fatal("Sync or Err returned nil, expected a write error")
	}
	requireNoError(t, os.Remove(blockingDirectory))
	ledgertest.WaitUntil(t, "the writer recovers", func() bool { return l.Sync() == nil })
	requireRecords(t, l, records)
}

func TestDroppedRecordsFailSyncUntilRepairedFromPeer(t *testing.T) {
	records := make([]fsm.Record, 12)
	for i := range records {
		records[i] = fsm.Record{
			Number:     uint64(i),
			CalendarMs: time.Now().UnixMilli(),
			Change:     &fsm.ChangeRecord{Kind: fsm.RecordMembership, Text: strings.Repeat("x", 4<<20)},
		}
		records[i].Receipt = records[i].ComputeReceipt()
	}
	peer := ledgertest.Open(t, ledger.Options{})
	options := newOptionsWithPeers(t, t.TempDir(), peer)
	l := ledgertest.Open(t, options)
	blockingDirectory := filepath.Join(options.Directory, "00000000000000000000.seg")
	requireNoError(t, os.Mkdir(blockingDirectory, 0o700))
	ledgertest.AppendRecords(l, records, 1)
	requireNoError(t, os.Remove(blockingDirectory))
	ledgertest.WaitUntil(t, "Sync reports the dropped records", func() bool {
		err := l.Sync()
		return err != nil && strings.Contains(err.Error(), "dropped records")
	})
	for i := range records {
		ledgertest.AppendRecords(peer, records[i:i+1], 1)
		requireNoError(t, peer.Sync())
	}
	ledgertest.WaitUntil(t, "Sync succeeds", func() bool { return l.Sync() == nil })
	requireRecords(t, l, records)
}

func TestAppendRejectsOutOfOrderRecord(t *testing.T) {
	l := ledgertest.Open(t, ledger.Options{})
	l.Append(&ledgertest.GenerateRecords(13, 2)[1])
	if l.Err() == nil || l.Sync() == nil {
		t.Error("Err or Sync returned nil, expected an error")
	}
}

func TestOpenRejectsDirectoryOfAnotherCluster(t *testing.T) {
	directory := t.TempDir()
	requireNoError(t, ledgertest.Open(t, ledger.Options{Directory: directory}).Close())
	if _, err := ledger.Open(ledger.Options{Directory: directory, Origin: "other", Key: ledgertest.Key}); err == nil ||
		!strings.Contains(err.Error(), "belongs to") {
		t.Errorf("actual %v", err)
	}
}
