package audit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// pendingLine is the part of a line that is retained until its page's trailer is read.
type pendingLine struct {
	location
	export.IndexEntry
	kind, log         string
	receipt, previous fsm.Digest
	timeMs            int64
	dropped           uint64
	err               error
	summary           ledger.RecordSummary
}

func newPendingLine(line *parsedLine) pendingLine {
	record := &line.Record
	p := pendingLine{
		location:   line.location,
		IndexEntry: export.IndexEntry{Position: record.Number, ReceiptPrefix: [4]byte(record.Receipt[:])},
		kind:       line.Kind,
		log:        api.LogLedger,
		receipt:    record.Receipt,
		timeMs:     record.CalendarMs,
		err:        line.err,
		summary:    ledger.SummarizeRecord(record),
	}
	if e := line.Error; e != nil {
		p.log, p.previous, p.dropped = formatLogName(api.LogErrors, e.Node), e.Previous, e.Dropped
	}
	return p
}

func (l location) newFinding(kind, format string, args ...any) *Finding {
	return &Finding{Kind: kind, File: l.file, Line: l.line, Detail: fmt.Sprintf(format, args...)}
}

// newRecordFinding returns a finding whose detail starts with the name of the record at position in log.
func (l location) newRecordFinding(log string, position uint64, kind, format string, args ...any) *Finding {
	name := fmt.Sprintf("record %d ", position)
	if node, isErrorLog := parseErrorLogName(log); isErrorLog {
		name = fmt.Sprintf("ERROR response %d of %.64q ", position, node)
	}
	f := l.newFinding(kind, format, args...)
	f.Log, f.Position, f.Detail = log, &position, name+f.Detail
	return f
}

func (l location) newPageRemovedFinding(log string, from, to uint64) *Finding {
	return l.newRecordFinding(
		log, from, FindingRemoved, "was removed or moved, with its page: positions %d to %d have no page trailer here",
		from, to-1,
	)
}

func describeLog(log string) string {
	if node, isErrorLog := parseErrorLogName(log); isErrorLog {
		return "the ERROR responses of " + node
	}
	return "the ledger"
}

// pageStart returns the location of the first line of the current page.
func (v *verifier) pageStart() location {
	if len(v.pending) == 0 {
		return v.current
	}
	return v.pending[0].location
}

// findFirstInvalidLine returns a finding for the first pending line that failed to parse or verify, or
// fallback if there is none. An unreadable line in a truncated export is attributed to the truncation.
func (v *verifier) findFirstInvalidLine(fallback *Finding) *Finding {
	for i := range v.pending {
		switch line := &v.pending[i]; {
		case line.err == nil:
		case !errors.Is(line.err, export.ErrUnreadable):
			return line.newRecordFinding(line.log, line.Position, FindingChanged, "was changed: %v", line.err)
		case fallback.Kind != FindingTruncated || i == 0 && len(v.pending) > 1 || v.pageCount+i == 0:
			return line.newFinding(FindingChanged, "this line is %v", line.err)
		}
	}
	return fallback
}

// compareWithIndex verifies the pending lines against the signed index in statement.
func (v *verifier) compareWithIndex(log string, statement *export.Statement) error {
	expected := statement.DecodeIndex()
	var index export.PageIndex
	for i := range max(len(expected), len(v.pending)) {
		if i >= len(expected) || i >= len(v.pending) || v.pending[i].IndexEntry != expected[i] ||
			v.pending[i].err != nil {
			return v.diagnoseMismatch(log, v.pending[min(i, len(v.pending)):], expected[min(i, len(expected)):])
		}
		line := &v.pending[i]
		if (line.kind == api.KindPolicy) != slices.Contains(statement.Policies, line.Position) {
			return line.newRecordFinding(
				log, line.Position, FindingChanged, "was changed: its kind differs from the signed statement",
			)
		}
		index.Add(line.Position, &line.receipt)
	}
	if index.HashReceipts() != statement.ReceiptsSHA256 {
		return v.pageStart().newFinding(FindingChanged,
			"a record from here to line %d was changed, and given a receipt with the original prefix", v.current.line)
	}
	return nil
}

// diagnoseMismatch classifies a mismatch. actual and expected start at the first line that differs from the
// signed index.
func (v *verifier) diagnoseMismatch(log string, actual []pendingLine, expected []export.IndexEntry) *Finding {
	if len(actual) == 0 {
		return v.current.newRecordFinding(
			log, expected[0].Position, FindingRemoved, "was removed, or moved to another page",
		)
	}
	line := &actual[0]
	isIndexed := line.err == nil && slices.Contains(expected, line.IndexEntry)
	comesLater := len(expected) > 0 &&
		slices.ContainsFunc(actual[1:], func(later pendingLine) bool { return later.IndexEntry == expected[0] })
	switch {
	case isIndexed && comesLater:
		return line.newRecordFinding(
			log, expected[0].Position, FindingReordered, "is out of order: it belongs here, before %d", line.Position,
		)
	case isIndexed,
		!comesLater && len(expected) > 1 && len(actual) < len(expected) && line.Position == expected[1].Position:
		return line.newRecordFinding(log, expected[0].Position, FindingRemoved, "was removed, or moved to another page")
	case len(expected) > 0 && !comesLater && line.err != nil:
		return line.newRecordFinding(log, expected[0].Position, FindingChanged, "was changed: %v", line.err)
	case len(expected) > 0 && !comesLater:
		return line.newRecordFinding(log, expected[0].Position, FindingChanged, "was changed, along with its receipt")
	case errors.Is(line.err, export.ErrUnreadable):
		return line.newFinding(FindingAdded, "this line was added, and is %v", line.err)
	}
	return line.newRecordFinding(line.log, line.Position, FindingAdded, "was added here, or moved from another page")
}
