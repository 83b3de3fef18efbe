package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

// maxCachedScanners limits the scanners that are cached between reads, so that a sequential reader does not
// decode its segment from the start for every page.
const maxCachedScanners = 2

// ReadRequest selects the records in positions [From, To) that match Filter.
type ReadRequest struct {
	From, To uint64
	Filter   Filter
	// Visit is called for each matching record, which is valid only during the call. For a decision, policy is
	// the record of its policy, or nil if the segment does not contain it. Returning false ends the read.
	Visit func(record, policy *fsm.Record) (more bool)
	// Deadline is the time after which the read does not start another segment. Zero means no deadline.
	Deadline time.Time
}

// ReadResult contains the hashes that link the visited records to the Merkle tree.
type ReadResult struct {
	// StartFrontier and EndFrontier delimit the range that was read. The range starts after ReadRequest.From
	// if records are missing, and never crosses a gap.
	StartFrontier, EndFrontier Span
	// OmittedHashes are the subtree hashes of the spans between the visited records, in order.
	OmittedHashes []fsm.Digest
	// Pruned counts the pruned records in the filter's time range. OmittedHashes includes their hashes.
	Pruned PrunedSummary
	// SkippedCount is the number of pruned records between ReadRequest.From and StartFrontier. A pruned run
	// cannot be split, so a read skips a run that contains From, and includes all of a run that contains To.
	SkippedCount uint64
}

// ErrNotStored is returned if this node stores no record in the requested range.
var ErrNotStored = errors.New("this node does not store the requested records")

// rangeReader is the state of one call to Read.
type rangeReader struct {
	ReadRequest
	ReadResult
	ledger    *Ledger
	isStarted bool
	wantsMore bool
	// omittedSpan covers the records skipped since the last visited record.
	omittedSpan Span
	// failedSegment is the segment that could not be read, or nil.
	failedSegment *segment
}

// Read visits the matching records of one contiguous range. If it returns an error, the caller must discard
// the records that were visited.
func (l *Ledger) Read(ctx context.Context, request ReadRequest) (ReadResult, error) {
	r := rangeReader{ReadRequest: request, ledger: l, wantsMore: true}
	l.replaceMu.RLock()
	result, err := r.readRange(ctx)
	l.replaceMu.RUnlock()
	if r.failedSegment != nil {
		l.quarantineIfCorrupt(r.failedSegment, err)
	}
	return result, err
}

func (r *rangeReader) readRange(ctx context.Context) (ReadResult, error) {
	l := r.ledger
	for position := r.From; r.wantsMore && position < r.To; position = r.EndFrontier.End {
		s, _, err := l.findReadableSegment(ctx, position)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return ReadResult{}, err
		}
		isPastDeadline := !r.Deadline.IsZero() && time.Now().After(r.Deadline)
		if s.first == s.end || s.end <= position || s.first >= r.To ||
			r.isStarted && (isPastDeadline || s.first > position) {
			break
		}
		if r.isStarted && position == s.first && r.EndFrontier.Root() != s.baseRoot {
			notifyWaiter(l.repairSignal)
			return ReadResult{}, fmt.Errorf("the ledger is %w before record %d", errCorrupt, position)
		}
		if err := r.readSegment(&s, max(position, s.first)); err != nil {
			r.failedSegment = &s
			return ReadResult{}, fmt.Errorf("reading the ledger from record %d: %w", position, err)
		}
	}
	if !r.isStarted {
		return ReadResult{}, ErrNotStored
	}
	r.OmittedHashes = append(r.OmittedHashes, r.omittedSpan.Hashes...)
	return r.ReadResult, nil
}

func (r *rangeReader) setStartFrontier(frontier *Span) {
	if !r.isStarted {
		r.isStarted, r.StartFrontier, r.omittedSpan = true, frontier.Clone(), NewSpan(frontier.End)
	}
}

func (r *rangeReader) readSegment(s *segment, from uint64) (err error) {
	mayMatch := true
	if s.isFinalized && from == s.first && s.end <= r.To {
		if mayMatch, err = r.Filter.mayMatchSegment(s, r.ledger.segmentPath(s.first)); err != nil {
			return err
		}
	}
	if mayMatch {
		err = r.scanSegment(s, from)
	} else {
		err = r.skipSegment(s)
	}
	if err == nil && r.EndFrontier.End == s.end && r.EndFrontier.Root() != s.endRoot {
		return fmt.Errorf("%w: the segment's records do not hash to its end root", errCorrupt)
	}
	return err
}

// skipSegment advances past s using only its trailer.
func (r *rangeReader) skipSegment(s *segment) error {
	t, _, err := readTrailer(r.ledger.segmentPath(s.first))
	if err != nil {
		return err
	}
	if t.span.Begin != s.first || t.span.End != s.end {
		return fmt.Errorf("%w: the file contains a different range of records", errCorrupt)
	}
	r.setStartFrontier(&t.base)
	r.omittedSpan.AppendSpan(&t.span)
	r.countPruned(t.prunedCount, t.oldestMs, t.newestMs)
	r.EndFrontier = t.computeEndFrontier()
	return nil
}

func (r *rangeReader) countPruned(count uint64, oldestMs, newestMs int64) {
	if r.Filter.overlapsTimeRange(oldestMs, newestMs) {
		r.Pruned.Add(PrunedSummary{count, oldestMs, newestMs})
	}
}

// scanSegment decodes s from position from, and visits the matching records.
func (r *rangeReader) scanSegment(s *segment, from uint64) error {
	file, err := openSegment(r.ledger.segmentPath(s.first))
	if err != nil {
		return err
	}
	defer file.Close()
	records := r.ledger.takeCachedScanner(s, from)
	if records == nil {
		if records, err = newScanner(file); err != nil {
			return err
		}
		if records.frontier.Root() != s.baseRoot || records.position() != s.first {
			return fmt.Errorf("%w: the file contains a different range of records", errCorrupt)
		}
	}
	records.frames.source = file
	if err := records.skipTo(from); err != nil {
		return err
	}
	if records.position() < from {
		_, run, err := records.nextEntry()
		if err != nil {
			return err
		}
		r.SkippedCount = run.End - from
		r.countPruned(r.SkippedCount, run.oldestMs, run.newestMs)
	}
	r.setStartFrontier(&records.frontier)
	for end := min(s.end, r.To); r.wantsMore && records.position() < end; {
		record, run, err := records.nextEntry()
		if err != nil {
			return err
		}
		if run != nil {
			r.omittedSpan.AppendSpan(&run.Span)
			r.countPruned(run.End-run.Begin, run.oldestMs, run.newestMs)
			continue
		}
		if !r.Filter.Matches(record) {
			r.omittedSpan.AppendLeaf(&record.Receipt)
			continue
		}
		r.OmittedHashes = append(r.OmittedHashes, r.omittedSpan.Hashes...)
		r.omittedSpan = NewSpan(record.Number + 1)
		r.wantsMore = r.Visit(record, records.policies.findForDecision(record))
	}
	r.EndFrontier = records.frontier.Clone()
	if records.position() < s.end || !s.isFinalized {
		r.ledger.cacheScanner(s, records)
	}
	return nil
}

// findForDecision returns the policy record that the decision in record references, or nil.
func (p retainedPolicies) findForDecision(record *fsm.Record) *fsm.Record {
	for i := len(p) - 1; i >= 0 && record.Change == nil; i-- {
		if p[i].record.Receipt == record.Decision.Verdict.Label.Policy.Receipt {
			return &p[i].record
		}
	}
	return nil
}

type cachedScanner struct {
	*scanner
	first, fileGeneration uint64
}

func (l *Ledger) cacheScanner(s *segment, records *scanner) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cachedScanners = append(l.cachedScanners, cachedScanner{records, s.first, s.fileGeneration})
	l.cachedScanners = slices.Delete(l.cachedScanners, 0, max(0, len(l.cachedScanners)-maxCachedScanners))
}

// takeCachedScanner removes and returns the cached scanner of s that is at position, or returns nil.
func (l *Ledger) takeCachedScanner(s *segment, position uint64) *scanner {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, p := range l.cachedScanners {
		if p.first == s.first && p.fileGeneration == s.fileGeneration && p.position() == position {
			l.cachedScanners = slices.Delete(l.cachedScanners, i, i+1)
			return p.scanner
		}
	}
	return nil
}
