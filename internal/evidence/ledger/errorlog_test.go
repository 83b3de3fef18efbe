package ledger_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

func recordErrors(l *ledger.Ledger, count int) {
	for i := range count {
		l.RecordErrors(1, func() ledger.ErrorRecord {
			return ledger.ErrorRecord{ID: fsm.ComputeDigest(fmt.Sprint(i)), Type: "no-quorum"}
		})
	}
}

// readChain returns all error log entries, and fails the test if their hash chain is broken.
func readChain(t *testing.T, l *ledger.Ledger) (entries []ledger.ErrorEntry) {
	for position, count := uint64(0), l.FlushErrors(); position < count; {
		_, end, err := l.ReadErrors(position, math.MaxUint64, func(e *ledger.ErrorEntry) bool {
			if n := len(entries); n > 0 &&
				(e.Previous != entries[n-1].Receipt || e.Sequence != entries[n-1].Sequence+1) {
				t.Fatalf("the chain breaks at %d", e.Sequence)
			}
			entries = append(entries, *e)
			return true
		})
		requireNoError(t, err)
		position = end
	}
	return entries
}

func TestErrorLogSurvivesTornWrite(t *testing.T) {
	options := ledger.Options{Directory: t.TempDir(), Node: "n1"}
	l := ledgertest.Open(t, options)
	recordErrors(l, 10)
	requireNoError(t, l.Close())
	file, err := os.OpenFile(
		filepath.Join(options.Directory, "00000000000000000000.errors"), os.O_APPEND|os.O_WRONLY, 0,
	)
	requireNoError(t, err)
	_, err = file.WriteString("\x40\x00\x00\x00torn")
	requireNoError(t, err)
	requireNoError(t, file.Close())

	l = ledgertest.Open(t, options)
	recordErrors(l, 5)
	if entries := readChain(t, l); len(entries) != 15 || entries[14].ID != fsm.ComputeDigest("4") {
		t.Errorf("read %d entries, expected 15", len(entries))
	}
}

func TestEveryErrorIsStoredOrCounted(t *testing.T) {
	const responseCount = 60_000
	l := ledgertest.Open(t, ledger.Options{})
	recordErrors(l, responseCount)
	var kept, dropped uint64
	for _, entry := range readChain(t, l) {
		dropped += entry.Dropped
		if entry.Dropped == 0 {
			kept++
		}
	}
	if kept+dropped != responseCount || dropped != l.Status().DroppedErrors {
		t.Errorf("stored %d and dropped %d, but Status reports %d dropped", kept, dropped, l.Status().DroppedErrors)
	}
}

func TestErrorLogSizeIsBounded(t *testing.T) {
	l := ledgertest.Open(t, ledger.Options{MaxBytes: 2 << 20})
	for range 10 {
		recordErrors(l, 300)
		l.FlushErrors()
	}
	if entries := readChain(t, l); len(entries) > 800 || entries[len(entries)-1].Sequence != 2999 {
		t.Errorf("kept %d entries", len(entries))
	}
}
