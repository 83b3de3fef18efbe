package ledger

import (
	"cmp"

	"github.com/transparency-dev/merkle/compact"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// flagsPrunedRun identifies a prunedRun in a block. No record has both flags.
const flagsPrunedRun = flagChange | flagAllowed

// prunedRun replaces consecutive prunable records with the roots of their maximal subtrees.
type prunedRun struct {
	Span
	// oldestMs and newestMs are the earliest and latest calendar times of the records.
	oldestMs, newestMs int64
}

// appendBinary encodes the run with times relative to baseMs.
func (run *prunedRun) appendBinary(buf []byte, baseMs int64) []byte {
	buf = binenc.AppendUint(binenc.AppendUint(buf, flagsPrunedRun), run.End-run.Begin)
	buf = binenc.AppendInt(binenc.AppendInt(buf, run.oldestMs-baseMs), run.newestMs-run.oldestMs)
	for i := range run.Hashes {
		buf = append(buf, run.Hashes[i][:]...)
	}
	return buf
}

// readPrunedRun returns nil, and consumes nothing, if the next entry is a record.
func (d *decoder) readPrunedRun(reader *binenc.Reader) *prunedRun {
	if lookahead := *reader; lookahead.Uint() != flagsPrunedRun {
		return nil
	}
	reader.Uint()
	run := &prunedRun{
		Span:     Span{Begin: d.nextPosition, End: d.nextPosition + reader.Uint()},
		oldestMs: d.calendarMs + reader.Int(),
	}
	run.newestMs = run.oldestMs + reader.Int()
	reader.Require(run.End > run.Begin)
	if reader.Err() != nil {
		return run
	}
	run.Hashes = make([]fsm.Digest, compact.RangeSize(run.Begin, run.End))
	for i := range run.Hashes {
		reader.ReadFull(run.Hashes[i][:])
	}
	d.nextPosition = run.End
	return run
}

// truncateAt returns the part of the run before frontier.End, which must be inside the run. Every maximal
// subtree of that part is also a subtree of the run or of frontier. The part after frontier.End cannot be
// derived.
func (run *prunedRun) truncateAt(frontier *Span) *prunedRun {
	roots := map[compact.NodeID]fsm.Digest{}
	for _, span := range []*Span{&run.Span, frontier} {
		for i, node := range compact.RangeNodes(span.Begin, span.End, nil) {
			roots[node] = span.Hashes[i]
		}
	}
	prefix := *run
	prefix.Span = Span{Begin: run.Begin, End: frontier.End}
	for _, node := range compact.RangeNodes(prefix.Begin, prefix.End, nil) {
		prefix.Hashes = append(prefix.Hashes, roots[node])
	}
	return &prefix
}

// PrunedSummary counts pruned records, of which only subtree hashes remain.
type PrunedSummary struct {
	Count uint64
	// OldestMs and NewestMs are their earliest and latest calendar times.
	OldestMs, NewestMs int64
}

// Add merges other into p.
func (p *PrunedSummary) Add(other PrunedSummary) {
	if other.Count > 0 {
		p.Count += other.Count
		p.OldestMs = min(cmp.Or(p.OldestMs, other.OldestMs), other.OldestMs)
		p.NewestMs = max(p.NewestMs, other.NewestMs)
	}
}
