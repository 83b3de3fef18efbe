package audit

import (
	"fmt"

	"github.com/transparency-dev/merkle/compact"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// checkTree recomputes the root at the end of the page, and compares it with the page's checkpoint, the
// previous page and the trusted checkpoint.
func (v *verifier) checkTree(trailer *api.PageTrailer, statement *export.Statement, state *logState) error {
	if statement.From == statement.To {
		return v.requireNoTreeFields(trailer)
	}
	checkpoint, err := export.VerifyCheckpoint(trailer.Checkpoint, v.Key)
	if err != nil {
		return v.current.newFinding(FindingInvalidTrailer, "the page trailer's checkpoint is invalid: %v", err)
	}
	frontier, rest := consumeSpan(0, max(statement.From, statement.FrontierSize), trailer.Frontier)
	if !frontier.IsValid() || len(rest) > 0 {
		return v.current.newFinding(FindingInvalidTrailer, "the page trailer's frontier was changed")
	}
	// Without this check, a node could sign an unfiltered page that omits any record.
	omittedCount := statement.To - statement.From - uint64(len(v.pending)-len(statement.Policies))
	if omittedCount != statement.PrunedDenials && statement.Query.Filter == (api.EvidenceFilter{}) {
		return v.current.newFinding(FindingRemoved, "the page omits records, although the export has no filter: "+
			"%d are absent, and %d are declared as pruned denials", omittedCount, statement.PrunedDenials)
	}
	if statement.FrontierSize > statement.From && state.hasEndHash {
		state.hasEndHash = false
		v.addCaveat("The denials around position %d were pruned while it was being exported, so no hash links "+
			"the records before them to those after. Each part is signed.", statement.From)
	}
	startRoot, tree, omitted := frontier.Root(), frontier, trailer.Omitted
	var trustedRoot fsm.Digest
	captureTrustedRoot := func() {
		if v.TrustedCheckpoint != nil && tree.End == v.TrustedCheckpoint.Size {
			trustedRoot = tree.Root()
		}
	}
	// skipTo extends tree to position with omitted hashes, and reports whether there were enough.
	skipTo := func(position uint64) bool {
		captureTrustedRoot()
		if position == tree.End {
			return true
		}
		var span ledger.Span
		span, omitted = consumeSpan(tree.End, position, omitted)
		if !span.IsValid() {
			return false
		}
		tree.AppendSpan(&span)
		captureTrustedRoot()
		return true
	}
	for i := range v.pending {
		if line := &v.pending[i]; line.kind != api.KindPolicy && skipTo(line.Position) {
			tree.AppendLeaf(&line.receipt)
		}
	}
	if !skipTo(statement.To) || len(omitted) > 0 ||
		checkpoint != (export.Checkpoint{Origin: statement.Origin, Size: statement.To, Root: tree.Root()}) {
		return v.current.newFinding(
			FindingInvalidTrailer,
			"the page trailer's hashes were changed: with the page's records they do not match its checkpoint",
		)
	}
	if state.hasEndHash && state.endHash != startRoot {
		return v.pageStart().newRecordFinding(api.LogLedger, statement.From, FindingForked,
			"is signed, but belongs to a different tree than the records before it")
	}
	if !trustedRoot.IsZero() {
		v.trustedReached = true
		if trustedRoot != v.TrustedCheckpoint.Root {
			return v.current.newFinding(
				FindingForked, "the export's tree of %d records does not match the given checkpoint",
				v.TrustedCheckpoint.Size,
			)
		}
	}
	state.endHash, state.hasEndHash = checkpoint.Root, true
	return nil
}

// checkPrunedRuns returns a finding if an unfiltered page counts a PASS, settlement or change as a pruned
// denial.
func (v *verifier) checkPrunedRuns(statement *export.Statement) error {
	if statement.Query.Filter != (api.EvidenceFilter{}) {
		return nil
	}
	if statement.From > statement.Query.From {
		v.runChecker.Reset()
	}
	nextPosition := statement.From
	for i := range v.pending {
		line := &v.pending[i]
		if line.kind == api.KindPolicy {
			continue
		}
		v.runChecker.AddPruned(line.Position - nextPosition)
		if err := v.runChecker.AddRecord(line.summary); err != nil {
			return line.newFinding(FindingRemoved, "%v", err)
		}
		nextPosition = line.Position + 1
	}
	v.runChecker.AddPruned(statement.To - nextPosition)
	return nil
}

// consumeSpan builds the span [begin, end) from the first elements of hashes, and returns the rest. The span
// is invalid if there are too few hashes or one is malformed.
func consumeSpan(begin, end uint64, hashes []string) (span ledger.Span, rest []string) {
	span = ledger.Span{Begin: begin, End: end}
	if begin > end {
		return span, hashes
	}
	count := min(len(hashes), compact.RangeSize(begin, end))
	for _, text := range hashes[:count] {
		if digest, ok := fsm.ParseDigest(text); ok {
			span.Hashes = append(span.Hashes, digest)
		}
	}
	return span, hashes[count:]
}

func (v *verifier) requireNoTreeFields(trailer *api.PageTrailer) error {
	if trailer.Checkpoint != "" || len(trailer.Frontier)+len(trailer.Omitted) > 0 {
		return v.current.newFinding(
			FindingInvalidTrailer, "the page trailer was changed: it has unexpected tree fields",
		)
	}
	return nil
}

// checkErrorChain verifies the hash link between consecutive error log entries, where the export contains
// both.
func (v *verifier) checkErrorChain(log string, trailer *api.PageTrailer, state *logState) error {
	next := state.nextPosition
	for i := range v.pending {
		line := &v.pending[i]
		if state.hasEndHash && line.Position == next && line.previous != state.endHash {
			return line.newRecordFinding(
				log, line.Position, FindingForked, "is signed, but does not link to the previous entry",
			)
		}
		next, state.endHash, state.hasEndHash = line.Position+1, line.receipt, true
	}
	state.hasEndHash = state.hasEndHash && next == trailer.To
	return v.requireNoTreeFields(trailer)
}

func (v *verifier) checkTrustedWasReached() error {
	if v.TrustedCheckpoint == nil || v.trustedReached {
		return nil
	}
	if state := v.logs[api.LogLedger]; state != nil && state.nextPosition < v.TrustedCheckpoint.Size {
		return v.current.newRecordFinding(
			api.LogLedger, state.nextPosition, FindingTruncated,
			"should follow: the given checkpoint has %d records, so the export is truncated or older",
			v.TrustedCheckpoint.Size,
		)
	}
	return fmt.Errorf(
		"the export cannot be compared with the checkpoint, since it omits the records around position %d",
		v.TrustedCheckpoint.Size,
	)
}
