package check

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

// ClusterTime compares the timestamps of verdicts with the harness clock.
var ClusterTime = Checker{
	Name:  "cluster-time",
	Claim: "Cluster time was monotonic, never ran faster than real time, and never ran slower within a term.",
	Check: func(h *history.History, f *Findings) {
		decisions := listKnownDecisions(h)
		findTimestampFloor := buildTimestampFloor(decisions)
		for _, d := range decisions {
			if seen := findTimestampFloor(d.Start); d.Verdict.DecidedAtMs < seen {
				f.ReportViolation("cluster time had reached %d before %v", seen, d)
			}
		}
		// Two leaders can share a timestamp. In the wrong order, the time lost between them would look like a gain.
		slices.SortFunc(decisions, func(a, b history.Decision) int {
			return cmp.Or(cmp.Compare(a.Verdict.DecidedAtMs, b.Verdict.DecidedAtMs), cmp.Compare(a.End, b.End))
		})
		if gain, at := findLargestShift(decisions, +1); gain > timestampError {
			f.ReportViolation("cluster time had gained %v on real time by %v", gain, at)
		}
		for _, termSpan := range findTermSpans(h.Polls) {
			termDecisions := slices.DeleteFunc(slices.Clone(decisions), func(d history.Decision) bool {
				return d.Start < termSpan.Start || d.End > termSpan.End
			})
			if loss, at := findLargestShift(termDecisions, -1); loss > timestampError {
				f.ReportViolation("under one leader, cluster time had lost %v by %v", loss, at)
			}
		}
		f.SetExaminedCount(len(decisions), "timestamps")
	},
}

// findLargestShift returns the most that cluster time provably gained (sign +1) or lost (sign -1) relative to real
// time between two decisions. decisions must be sorted by timestamp.
func findLargestShift(decisions []history.Decision, sign time.Duration) (shift time.Duration, at history.Decision) {
	lowest := history.Never
	for _, d := range decisions {
		// The timestamp was assigned at an unknown instant within the span.
		computeOffset := func(instant time.Duration) time.Duration {
			timestamp := time.Duration(d.Verdict.DecidedAtMs-decisions[0].Verdict.DecidedAtMs) * time.Millisecond
			return sign*(timestamp-instant) - time.Duration(clockDrift*float64(instant))
		}
		lowest = min(lowest, max(computeOffset(d.Start), computeOffset(d.End)))
		if proven := min(computeOffset(d.Start), computeOffset(d.End)) - lowest; proven > shift {
			shift, at = proven, d
		}
	}
	return shift, at
}

// findTermSpans returns, for each Raft term, a span at both ends of which every member reported that term.
func findTermSpans(polls []history.Poll) map[uint64]history.Span {
	spans := map[uint64]history.Span{}
	for _, poll := range polls {
		agreed := poll.Complete
		for _, node := range poll.Nodes {
			agreed = agreed && node.Term == poll.Nodes[0].Term
		}
		if !agreed {
			continue
		}
		span, seen := spans[poll.Nodes[0].Term]
		if !seen {
			span.Start = poll.End
		}
		span.End = poll.Start
		spans[poll.Nodes[0].Term] = span
	}
	return spans
}

func listKnownDecisions(h *history.History) []history.Decision {
	return slices.DeleteFunc(h.InferDecisions(), func(d history.Decision) bool { return d.Verdict == nil })
}

// buildTimestampFloor returns a function that gives the highest timestamp observed before a harness time.
func buildTimestampFloor(decisions []history.Decision) func(time.Duration) int64 {
	byEnd := slices.Clone(decisions)
	slices.SortFunc(byEnd, func(a, b history.Decision) int { return cmp.Compare(a.End, b.End) })
	highest := make([]int64, len(byEnd)+1)
	for i, d := range byEnd {
		highest[i+1] = max(highest[i], d.Verdict.DecidedAtMs)
	}
	return func(instant time.Duration) int64 {
		return highest[sort.Search(len(byEnd), func(i int) bool { return byEnd[i].End >= instant })]
	}
}
