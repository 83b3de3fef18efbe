package ledger

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/disk"
)

// rewriter builds a finalized segment in memory from the entries of other segments.
type rewriter struct {
	segmentBuilder
	// pruneDenials replaces prunable records with runs. Existing runs are copied either way.
	pruneDenials bool
	header       []byte
	blocks       []byte
	// pendingRun accumulates pruned records until a non-pruned record follows.
	pendingRun prunedRun
	// checker validates the pruned runs of an untrusted source. It may be nil.
	checker *RunChecker
}

func newRewriter(start resumePoint, pruneDenials bool) *rewriter {
	w := &rewriter{pruneDenials: pruneDenials}
	w.header = w.startSegment(start)
	return w
}

// copyUntil copies entries from source up to endFrontier.End.
func (w *rewriter) copyUntil(source *scanner, endFrontier *Span) error {
	for source.position() < endFrontier.End {
		record, run, err := source.nextEntry()
		if err == nil && w.checker != nil {
			if run != nil {
				w.checker.AddPruned(run.End - run.Begin)
			} else {
				err = w.checker.AddRecord(SummarizeRecord(record))
			}
		}
		switch {
		case err != nil:
			return err
		case run != nil && run.End > endFrontier.End:
			w.copyRun(run.truncateAt(endFrontier))
		case run != nil:
			w.copyRun(run)
		default:
			w.copyRecord(record)
		}
	}
	return nil
}

func (w *rewriter) copyRecord(record *fsm.Record) {
	if w.pruneDenials && record.IsPrunable() {
		w.extendRun(record.Number, record.CalendarMs, record.CalendarMs).AppendLeaf(&record.Receipt)
		return
	}
	w.flushRun()
	w.appendRecord(record)
	if w.isBlockFull() {
		w.storeBlock()
	}
}

func (w *rewriter) copyRun(run *prunedRun) {
	w.extendRun(run.Begin, run.oldestMs, run.newestMs).AppendSpan(&run.Span)
}

// extendRun extends the time range of pendingRun, starts it at position if it is empty, and returns its span.
func (w *rewriter) extendRun(position uint64, oldestMs, newestMs int64) *Span {
	run := &w.pendingRun
	if run.Begin == run.End {
		*run = prunedRun{Span{position, position, run.Hashes[:0]}, oldestMs, newestMs}
	}
	run.oldestMs, run.newestMs = min(run.oldestMs, oldestMs), max(run.newestMs, newestMs)
	return &run.Span
}

func (w *rewriter) flushRun() {
	run := &w.pendingRun
	if run.Begin == run.End {
		return
	}
	w.includeTime(run.oldestMs)
	w.includeTime(run.newestMs)
	w.block = run.appendBinary(w.block, w.encoder.calendarMs)
	w.span.AppendSpan(&run.Span)
	w.prunedCount += run.End - run.Begin
	run.Begin = run.End
}

func (w *rewriter) storeBlock() {
	if !w.isBlockEmpty() {
		w.blocks = append(w.blocks, w.finishBlock(nil)...)
	}
}

// finish returns the segment and the content of its file.
func (w *rewriter) finish() (*segment, []byte) {
	w.flushRun()
	w.storeBlock()
	if w.prunedCount > 0 {
		w.header[frameHeaderBytes] = prunedFormatVersion
		endFrame(w.header)
	}
	s := w.describeSegment(w.bodyBytes)
	s.isFinalized = true
	return &s, slices.Concat(w.header, w.blocks, w.encodeTrailer())
}

// copySegment copies the finalized segment s to w, up to endFrontier.End or completely if endFrontier is nil.
// If w is nil, it creates a rewriter at the resume point of s.
func (l *Ledger) copySegment(w *rewriter, s *segment, endFrontier *Span, pruneDenials bool) (*rewriter, error) {
	file, err := openSegment(l.segmentPath(s.first))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := newScanner(file)
	if err != nil {
		return nil, err
	}
	if source.position() != s.first || source.frontier.Root() != s.baseRoot {
		return nil, fmt.Errorf("%w: the segment header does not match position %d", errCorrupt, s.first)
	}
	if w == nil {
		w = newRewriter(source.clone(), pruneDenials)
	}
	if endFrontier != nil {
		return w, w.copyUntil(source, endFrontier)
	}
	stored, _, err := readTrailer(l.segmentPath(s.first))
	if err != nil {
		return nil, err
	}
	if err := w.copyUntil(source, new(stored.computeEndFrontier())); err != nil {
		return nil, err
	}
	if source.frontier.Root() != s.endRoot {
		return nil, fmt.Errorf("%w: the records do not hash to the root at position %d", errCorrupt, s.end)
	}
	return w, nil
}

// stageSegment writes and syncs content under a temporary name. The caller must call Cleanup.
func (l *Ledger) stageSegment(first uint64, content []byte) (*renameio.PendingFile, error) {
	file, err := renameio.NewPendingFile(l.segmentPath(first),
		renameio.WithTempDir(l.options.Directory), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return nil, err
	}
	_, err = (&disk.IncrementalSyncWriter{File: file.File}).Write(content)
	if err = errors.Join(err, file.Sync()); err != nil {
		return nil, errors.Join(err, file.Cleanup())
	}
	return file, nil
}

// replaceSegments substitutes replacement for the consecutive segments sources, the first of which starts at
// the same position. The caller must hold l.filesMu.
func (l *Ledger) replaceSegments(sources []segment, replacement *segment, content []byte) error {
	file, err := l.stageSegment(replacement.first, content)
	l.replaceMu.Lock()
	defer l.replaceMu.Unlock()
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		// The sources occupy the only space that can be freed without losing a PASS.
		// If the second attempt fails too, the range is a gap for the peers to fill.
		l.removeSegments(sources)
		_ = l.deleteObsoleteFiles() // A failure makes stageSegment fail.
		file, err = l.stageSegment(replacement.first, content)
	}
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // Open removes temporary files.
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	l.mu.Lock()
	l.removeSegmentsLocked(sources)
	l.insertSegment(replacement)
	l.mu.Unlock()
	return nil
}

func (l *Ledger) removeSegments(sources []segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeSegmentsLocked(sources)
	l.refreshGapState()
}

// removeSegmentsLocked drops sources from the index and queues their files for deletion.
func (l *Ledger) removeSegmentsLocked(sources []segment) {
	for i := range sources {
		first := sources[i].first
		l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool { return s.first == first })
		l.obsoleteFiles[l.segmentPath(first)] = first
	}
	l.fileGeneration++
}

// insertSegment indexes s, whose file must already exist. The caller must hold l.filesMu and l.mu.
func (l *Ledger) insertSegment(s *segment) {
	index := slices.IndexFunc(l.segments, func(other *segment) bool { return other.first >= s.end })
	if index < 0 {
		index = len(l.segments)
	}
	l.segments, l.stateChanged = slices.Insert(l.segments, index, s), true
	delete(l.obsoleteFiles, l.segmentPath(s.first))
	l.refreshGapState()
}

// truncateSegment rewrites s to end at endFrontier.End, which must be inside s. The caller must hold
// l.filesMu.
func (l *Ledger) truncateSegment(s *segment, endFrontier *Span) error {
	w, err := l.copySegment(nil, s, endFrontier, false)
	if err != nil {
		return err
	}
	prefix, content := w.finish()
	if prefix.endRoot != endFrontier.Root() {
		return fmt.Errorf("%w: the records do not hash to the root at position %d", errCorrupt, prefix.end)
	}
	if err := l.replaceSegments([]segment{*s}, prefix, content); err != nil {
		return err
	}
	return disk.SyncDirectory(l.options.Directory)
}

// truncateAt truncates the finalized segment that crosses frontier.End, if there is one. The caller must hold
// l.filesMu.
func (l *Ledger) truncateAt(frontier *Span) error {
	for _, s := range l.listSegments() {
		if s.isFinalized && s.first < frontier.End && frontier.End < s.end {
			return l.truncateSegment(&s, frontier)
		}
	}
	return nil
}

// listSegments returns copies of all segments, oldest first.
func (l *Ledger) listSegments() []segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	segments := make([]segment, len(l.segments))
	for i, s := range l.segments {
		segments[i] = l.cloneSegment(s)
	}
	return segments
}
