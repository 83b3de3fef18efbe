package check

import (
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// ChargedOnce compares all responses to each request id. A duplicate charge that no response reveals changes the
// balances, where Linearizable detects it.
var ChargedOnce = Checker{
	Name:  "charged-once",
	Claim: "Each id was decided once, every retry got that verdict, and a retry with other contents was rejected.",
	Check: func(h *history.History, f *Findings) {
		retryCount := 0
		for _, attempts := range h.GroupAttemptsByID() {
			attempts = slices.DeleteFunc(attempts, func(a history.Attempt) bool { return a.Result != history.Decided })
			if len(attempts) < 2 {
				continue
			}
			retryCount += len(attempts) - 1
			originalCount := 0
			for _, a := range attempts {
				if !a.Verdict.Replayed {
					originalCount++
				}
				if clearResponseFields(a.Verdict) != clearResponseFields(attempts[0].Verdict) {
					f.ReportViolation("%s got %+v and then %+v", a.ID, attempts[0].Verdict, a.Verdict)
				}
			}
			if originalCount > 1 {
				f.ReportViolation("%s was decided %d times", attempts[0].ID, originalCount)
			}
		}
		for _, a := range h.Attempts {
			if a.Altered && a.Result == history.Decided {
				f.ReportViolation("%s had passed, and was decided again with another cost: %+v", a.ID, a.Verdict)
			} else if !a.Altered && a.Result == history.IDReused {
				f.ReportViolation("%s was rejected as reused, but its contents never changed", a.ID)
			}
		}
		f.SetExaminedCount(retryCount, "retries")
	},
}

// clearResponseFields returns v without the fields that differ between a response and its replay.
func clearResponseFields(v api.Verdict) api.Verdict {
	v.Replayed, v.ReceiptSHA256, v.LedgerPosition = false, "", 0
	return v
}

// UnchargedMeansUncharged verifies `may_have_charged: false` for the ids that were sent again. For other ids,
// Linearizable detects a charge in the balances.
var UnchargedMeansUncharged = Checker{
	Name:  "uncharged-means-uncharged",
	Claim: "No attempt that got an ERROR with may_have_charged: false was decided.",
	Check: func(h *history.History, f *Findings) {
		unchargedIDs := map[string]bool{}
		for _, a := range h.Attempts {
			if a.Result == history.Uncharged {
				unchargedIDs[a.ID] = true
			}
		}
		// A decision's span starts with the first attempt that may have charged. If its timestamp is below one that
		// was observed before that start, an attempt reported as uncharged must have caused it.
		decisions := listKnownDecisions(h)
		findTimestampFloor := buildTimestampFloor(decisions)
		for _, d := range decisions {
			if unchargedIDs[d.ID] && d.Verdict.Replayed && d.Verdict.DecidedAtMs < findTimestampFloor(d.Start) {
				f.ReportViolation("only an attempt that was reported as uncharged can have caused %v", d)
			}
		}
		f.Summary = formatCount(len(unchargedIDs), "id") + " reported as uncharged"
	},
}
