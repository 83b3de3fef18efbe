package check

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// EvidenceComplete compares each node's ledger with the verdicts that the callers received.
var EvidenceComplete = Checker{
	Name: "evidence-complete",
	Claim: "All ledgers are identical and contain each verdict with its receipt. " +
		"No id is decided twice, or if all its attempts were reported as uncharged.",
	Check: func(h *history.History, f *Findings) {
		records := 0
		for _, ledger := range h.Ledgers {
			if first := h.Ledgers[0]; ledger.Root != first.Root {
				f.ReportViolation("the root is %s on %s and %s on %s", first.Root, first.Node, ledger.Root, ledger.Node)
			}
			if checkLedgerContiguous(ledger, f) {
				checkVerdictsRecorded(h, ledger, f)
				checkRecordedDecisions(h, ledger, f)
			}
			records += len(ledger.Records)
		}
		f.SetExaminedCount(records, "records")
		f.Summary += " in " + formatCount(len(h.Ledgers), "ledger")
	},
}

func checkLedgerContiguous(ledger history.Ledger, f *Findings) bool {
	for i, record := range ledger.Records {
		if record.Position != uint64(i) {
			f.ReportViolation("%s has position %d at index %d", ledger.Node, record.Position, i)
			return false
		}
	}
	if uint64(len(ledger.Records)) != ledger.Size {
		f.ReportViolation("%s returned %d of its %d records", ledger.Node, len(ledger.Records), ledger.Size)
		return false
	}
	return true
}

func checkVerdictsRecorded(h *history.History, ledger history.Ledger, f *Findings) {
	for _, a := range h.Attempts {
		if a.Result != history.Decided {
			continue
		}
		v := a.Verdict
		expected := history.Record{
			Position: v.LedgerPosition, Receipt: v.ReceiptSHA256, IsDecision: true,
			RequestIDSHA256: hashRequestID(a.ID), Outcome: v.Outcome, Replayed: v.Replayed,
		}
		if expected.Position >= ledger.Size {
			f.ReportViolation("the ledger of %s ends before the verdict of %s, at %d",
				ledger.Node, a.ID, expected.Position)
		} else if actual := ledger.Records[expected.Position]; actual != expected {
			f.ReportViolation("the response to %s was %+v, but %s recorded %+v", a.ID, expected, ledger.Node, actual)
		}
	}
}

func checkRecordedDecisions(h *history.History, ledger history.Ledger, f *Findings) {
	unrecordedIDs := map[string]bool{}
	for _, d := range h.InferDecisions() {
		unrecordedIDs[hashRequestID(d.ID)] = true
	}
	for _, r := range ledger.Records {
		if !r.IsDecision || r.Replayed || r.Outcome != api.OutcomePass && r.Outcome != api.OutcomeFail {
			continue
		}
		if !unrecordedIDs[r.RequestIDSHA256] {
			f.ReportViolation("%s recorded %+v, whose id was already decided, reported as uncharged or never sent",
				ledger.Node, r)
		}
		delete(unrecordedIDs, r.RequestIDSHA256)
	}
}

func hashRequestID(id string) string {
	digest := sha256.Sum256([]byte(id))
	return hex.EncodeToString(digest[:])
}
