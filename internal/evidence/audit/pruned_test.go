package audit_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

// openCompacted returns a ledger of records whose oldest denials have been pruned.
func openCompacted(t *testing.T, records []fsm.Record) *ledger.Ledger {
	const maxBytes = 128 << 10
	l := ledgertest.Open(t, ledger.Options{Node: "n1", MaxBytes: maxBytes})
	l.SetLevel(2)
	ledgertest.AppendRecords(l, records, 1000)
	requireNoError(t, l.Sync())
	ledgertest.WaitUntil(t, "the ledger is within its budget", func() bool { return l.Status().Bytes <= maxBytes })
	return l
}

// readPage returns the lines and the trailer of one page.
func readPage(t *testing.T, l *ledger.Ledger, query api.EvidenceQuery) (lines []string, trailer api.PageTrailer) {
	text, err := export.AppendPage(t.Context(), nil, l, query)
	requireNoError(t, err)
	lines = strings.Split(strings.TrimSpace(string(text)), "\n")
	requireNoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &trailer))
	return lines, trailer
}

func TestVerifyDetectsPassPrunedAsDenial(t *testing.T) {
	t.Parallel()
	// After pruning, these records simulate a node that hides the PASS at position 201.
	records := ledgertest.GenerateFlood(5000, 100)
	records[201].Decision.Verdict.Allowed = false
	records[201].Receipt = records[201].ComputeReceipt()
	report := verifyLines(t, exportLedger(t, openCompacted(t, records), api.EvidenceFilter{}, 2))
	f := report.Finding
	if f == nil || f.Kind != audit.FindingRemoved || !strings.Contains(f.Detail, "record 301 follows 99") {
		t.Errorf("finding %v, expected one about the records before 301", f)
	}
}

func TestExportOfACompactedLedger(t *testing.T) {
	t.Parallel()
	records := ledgertest.GenerateFlood(5000, 100)
	l := openCompacted(t, records)
	prunedCount := l.Status().PrunedDenials

	t.Run("verifies and counts the pruned records", func(t *testing.T) {
		for _, recordsPerPage := range []int{7, math.MaxInt} {
			report := verifyLines(t, exportLedger(t, l, api.EvidenceFilter{}, recordsPerPage))
			if !report.Verified || prunedCount == 0 || report.PrunedDenials != prunedCount ||
				len(report.Caveats) != 1 ||
				report.Decisions+report.Changes+prunedCount != 5000 ||
				report.PrunedFromMs != records[2].CalendarMs ||
				report.UnconfirmedPrunedDenials > 98 {
				t.Errorf("report %+v, finding %v, expected %d pruned", report, report.Finding, prunedCount)
			}
		}
	})
	t.Run("verifies with a filter", func(t *testing.T) {
		report := verifyLines(
			t, exportLedger(t, l, api.EvidenceFilter{RequestIDSHA256: fsm.ComputeDigest("r-5").String()}, 7),
		)
		if !report.Verified || report.Decisions != 0 || report.PrunedDenials != prunedCount {
			t.Errorf("by id: report %+v, finding %v", report, report.Finding)
		}
		filter := api.EvidenceFilter{SinceMs: records[101].CalendarMs, UntilMs: records[301].CalendarMs}
		report = verifyLines(t, exportLedger(t, l, filter, 7))
		if !report.Verified || report.Decisions != 2 || report.PrunedDenials != 198 {
			t.Errorf("by time: report %+v, finding %v", report, report.Finding)
		}
	})
	t.Run("rejects a removed PASS and a changed count", func(t *testing.T) {
		lines := exportLedger(t, l, api.EvidenceFilter{}, 7)
		index := findLineIndex(lines, 101)
		if report := verifyLines(t, slices.Delete(slices.Clone(lines), index, index+1)); report.Verified {
			t.Error("verified without record 101")
		}
		text := strings.Replace(strings.Join(lines, "\n"), `"pruned_denials":`, `"pruned_denials":1`, 1)
		if report := verifyText(t, text, audit.VerifyOptions{}); report.Verified {
			t.Error("verified with a changed count")
		}
	})
	t.Run("continues an archive that ends inside a run", func(t *testing.T) {
		before, _ := readPage(t, openLedgerWithRecords(t, records[:150], 1000), api.EvidenceQuery{Follow: true})
		after, trailer := readPage(t, l, api.EvidenceQuery{Follow: true, From: 150, To: 250, Continues: true})
		report := verifyLines(t, slices.Concat(before, after))
		if trailer.From != 150 || trailer.To != 301 || !report.Verified || report.PrunedDenials != 150 ||
			!strings.Contains(strings.Join(report.Caveats, " "), "no hash links") {
			t.Errorf("page %d to %d, report %+v, finding %v", trailer.From, trailer.To, report, report.Finding)
		}
	})
}
