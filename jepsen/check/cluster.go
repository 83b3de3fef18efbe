package check

import (
	"fmt"
	"time"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

// ReplicasAgree compares the digests that nodes reported at equal log indexes, including one node's reports before
// and after a restart.
var ReplicasAgree = Checker{
	Name:  "replicas-agree",
	Claim: "Nodes at the same log index had the same history of outcomes and the same state.",
	Check: func(h *history.History, f *Findings) {
		outcomes, states := digestComparer{kind: "history"}, digestComparer{kind: "state"}
		for _, poll := range h.Polls {
			for _, node := range poll.Nodes {
				outcomes.addDigest(node.AppliedIndex, node.Name, node.HistoryDigest, f)
				states.addDigest(node.StateIndex, node.Name, node.StateDigest, f)
			}
		}
		f.SetExaminedCount(states.comparisonCount, "state digests compared between nodes")
		f.Summary = fmt.Sprintf("%d history digests and %s", outcomes.comparisonCount, f.Summary)
	},
}

// digestComparer compares each digest with the first one that was reported for the same log index.
type digestComparer struct {
	kind            string
	first           map[uint64]digestReport
	comparisonCount int
}

type digestReport struct{ node, digest string }

func (d *digestComparer) addDigest(index uint64, node, digest string, f *Findings) {
	if digest == "" || index == 0 {
		return
	}
	if d.first == nil {
		d.first = map[uint64]digestReport{}
	}
	first, seen := d.first[index]
	if !seen {
		d.first[index] = digestReport{node, digest}
		return
	}
	if first.node != node {
		d.comparisonCount++
	}
	if first.digest != digest {
		f.ReportViolation("at index %d the %s digest was %s on %s and %s on %s",
			index, d.kind, first.digest, first.node, digest, node)
	}
}

// WellFormed reports the responses that the workload classified as history.Malformed.
var WellFormed = Checker{
	Name:  "well-formed",
	Claim: "Every response was a verdict with the matching status, or a 503 ERROR with may_have_charged.",
	Check: func(h *history.History, f *Findings) {
		for _, a := range h.Attempts {
			if a.Result == history.Malformed {
				f.ReportViolation("%s responded to %s at %.3fs with %s", a.Node, a.ID, a.End.Seconds(), a.Detail)
			}
		}
		f.SetExaminedCount(len(h.Attempts), "attempts")
	},
}

// FaultsHandled reports the incidents that the testbed and the nemesis recorded.
var FaultsHandled = Checker{
	Name: "faults-handled",
	Claim: "No node exited unexpectedly, a node with corrupt data logged why it stopped, " +
		"and a leader with a failed disk stepped down.",
	Check: func(h *history.History, f *Findings) {
		for _, incident := range h.Incidents {
			f.ReportViolation("at %.3fs %s", incident.At.Seconds(), incident.Text)
		}
		f.Summary = formatCount(len(h.Faults), "fault")
	},
}

// ServiceReturns requires a verdict from every member after the last fault.
var ServiceReturns = Checker{
	Name:  "service-returns",
	Claim: "After the last fault was reverted, every node returned verdicts again.",
	Check: func(h *history.History, f *Findings) {
		var slowest time.Duration
		for _, member := range h.Members {
			recoveredAt := history.Never
			for _, a := range h.Attempts {
				if a.Node == member && a.Result == history.Decided && !a.Verdict.Replayed && a.Start >= h.Healed {
					recoveredAt = min(recoveredAt, a.End)
				}
			}
			if recoveredAt == history.Never {
				f.ReportViolation("%s returned no verdict in the %v after healing",
					member, (h.End - h.Healed).Round(time.Millisecond))
				continue
			}
			slowest = max(slowest, recoveredAt-h.Healed)
		}
		f.SetExaminedCount(len(h.Members), "nodes")
		if f.Outcome == Passed {
			f.Summary += fmt.Sprintf(", the last after %v", slowest.Round(time.Millisecond))
		}
	},
}

// EnoughVerdicts returns a checker that is inconclusive with fewer than minCount verdicts, so that a cluster which
// decides nothing cannot pass.
func EnoughVerdicts(minCount int) Checker {
	return Checker{
		Name:  "enough-verdicts",
		Claim: fmt.Sprintf("At least %d requests were decided.", minCount),
		Check: func(h *history.History, f *Findings) {
			count := len(listKnownDecisions(h))
			f.Summary = formatCount(count, "verdict")
			if count < minCount {
				f.ReportInconclusive("only %d requests were decided", count)
			}
		},
	}
}

func formatCount(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
