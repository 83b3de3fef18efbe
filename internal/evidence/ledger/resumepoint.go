package ledger

import (
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

const (
	formatVersion = 1
	// prunedFormatVersion identifies a segment that contains a prunedRun. Its trailer has the pruned record
	// count.
	prunedFormatVersion = 2
	// maxRetainedPolicyBytes limits the superseded policies that a resume point retains for repeated requests.
	// Policies beyond the limit remain only in older segments.
	maxRetainedPolicyBytes = 8 << 20
)

// resumePoint is the state needed to continue the ledger from a position without the earlier records. Every
// Raft snapshot contains one, and so does the header of every segment.
type resumePoint struct {
	frontier Span
	policies retainedPolicies
}

// retainedPolicies are the policy records that a future record may reference. The last one is the current
// policy.
type retainedPolicies []retainedPolicy

type retainedPolicy struct {
	record fsm.Record
	// referencedUntilMs is the cluster time at which the idempotency window of the last verdict under this
	// policy ends.
	referencedUntilMs int64
}

// applyRecord adds the policy that record sets or, for a new decision, extends the retention of the current
// policy.
func (p *retainedPolicies) applyRecord(record *fsm.Record) {
	kept := *p
	switch {
	case record.Change == nil:
		if len(kept) > 0 && !record.Decision.Replayed {
			untilMs := &kept[len(kept)-1].referencedUntilMs
			*untilMs = max(*untilMs, record.ClusterMs+record.Decision.Verdict.Label.IdempotencyWindowMs)
		}
	case record.Change.Kind == fsm.SetPolicy:
		added, change := *record, *record.Change
		added.Change = &change
		*p = append(kept.selectReferenced(record.ClusterMs, false), retainedPolicy{record: added})
	}
}

// selectReferenced returns a copy of p without the policies that no record after nowMs can reference. If
// keepLast is true, the last policy is always included.
func (p retainedPolicies) selectReferenced(nowMs int64, keepLast bool) retainedPolicies {
	var kept retainedPolicies
	remainingBytes := maxRetainedPolicyBytes
	for i, policy := range slices.Backward(p) {
		if keepLast && i == len(p)-1 {
			kept = append(kept, policy)
		} else if size := len(policy.record.Change.Text); policy.referencedUntilMs >= nowMs && size <= remainingBytes {
			kept, remainingBytes = append(kept, policy), remainingBytes-size
		}
	}
	slices.Reverse(kept)
	return kept
}

func (p *resumePoint) clone() resumePoint {
	return resumePoint{frontier: p.frontier.Clone(), policies: slices.Clone(p.policies)}
}

func (p *resumePoint) appendBinary(buf []byte) []byte {
	buf = binenc.AppendCount(p.frontier.appendBinary(append(buf, formatVersion)), len(p.policies))
	for i := range p.policies {
		record := &p.policies[i].record
		buf = binenc.AppendUint(buf, record.Number)
		buf = binenc.AppendInt(binenc.AppendInt(buf, record.ClusterMs), record.CalendarMs)
		buf = binenc.AppendInt(record.Change.Append(buf), p.policies[i].referencedUntilMs)
	}
	return buf
}

func parseResumePoint(data []byte) (resumePoint, error) {
	r := binenc.NewReader(data)
	if version := r.Byte(); version != formatVersion && version != prunedFormatVersion {
		return resumePoint{}, fmt.Errorf("unsupported ledger format %d; this build reads formats %d and %d",
			version, formatVersion, prunedFormatVersion)
	}
	p := resumePoint{frontier: readSpan(&r)}
	r.Require(p.frontier.Begin == 0)
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		record := fsm.Record{
			Number:     r.Uint(),
			ClusterMs:  r.Int(),
			CalendarMs: r.Int(),
			Change:     fsm.ReadChangeRecord(&r),
		}
		record.Receipt = record.ComputeReceipt()
		p.policies = append(p.policies, retainedPolicy{record: record, referencedUntilMs: r.Int()})
	}
	return p, r.Close()
}
