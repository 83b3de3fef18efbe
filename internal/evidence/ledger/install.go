package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/disk"
)

// fetchedSegment is the part of a peer's segment that ends at the end of a gap. It starts before the gap if
// the gap starts inside one of the peer's pruned runs.
type fetchedSegment struct {
	*segment
	content []byte
}

// isMoreCompleteThan reports whether f has a smaller fraction of pruned records than other.
func (f *fetchedSegment) isMoreCompleteThan(other *fetchedSegment) bool {
	return float64(f.prunedCount)/float64(f.end-f.first) < float64(other.prunedCount)/float64(other.end-other.first)
}

// fetchSegment requests the last part of the range missing from peer, and verifies that it hashes to the root
// at missing.to. That check also authenticates the frontier at which the segment starts.
func (l *Ledger) fetchSegment(peer string, missing gap) (*fetchedSegment, error) {
	body, err := l.requestSegment(peer, missing.to-1)
	if err != nil {
		return nil, err
	}
	source, err := newScanner(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if err := source.skipTo(missing.from); err != nil {
		return nil, err
	}
	w := newRewriter(source.clone(), false)
	w.checker = new(RunChecker)
	if err := w.copyUntil(source, &missing.frontier); err != nil {
		return nil, err
	}
	s, content := w.finish()
	if w.isEmpty() || s.endRoot != missing.frontier.Root() {
		return nil, errors.New("the fetched records do not hash to the local tree root")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.prunedCount > 0 && l.state.Level < compactionLevel {
		return nil, fmt.Errorf("the fetched segment is compacted, but this node has not applied level %d yet",
			compactionLevel)
	}
	return &fetchedSegment{s, content}, nil
}

// installSegment stores fetched. It does nothing if the range missing is no longer a gap.
func (l *Ledger) installSegment(fetched *fetchedSegment, missing gap) error {
	file, err := l.stageSegment(fetched.first, fetched.content)
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // Open removes temporary files.

	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	isMissing := slices.ContainsFunc(l.listGaps(), func(current gap) bool {
		return current.from <= max(missing.from, fetched.first) && current.to == fetched.end
	})
	l.mu.Unlock()
	if !isMissing {
		return nil
	}
	if err := l.removeOverlap(fetched); err != nil {
		return err
	}
	if err := errors.Join(file.CloseAtomicallyReplace(), disk.SyncDirectory(l.options.Directory)); err != nil {
		return err
	}
	l.mu.Lock()
	l.insertSegment(fetched.segment)
	l.mu.Unlock()
	l.options.Logger.Info("fetched ledger records from a peer", "from", fetched.first, "to", fetched.end-1)
	return nil
}

// removeOverlap deletes the local records that the first pruned run of fetched also covers. It fails if one of
// them is not prunable. The caller must hold l.filesMu.
func (l *Ledger) removeOverlap(fetched *fetchedSegment) error {
	overlapping := slices.DeleteFunc(l.listSegments(), func(s segment) bool {
		return s.end <= fetched.first || s.first >= fetched.end
	})
	if len(overlapping) == 0 {
		return nil
	}
	for i := range overlapping {
		if err := l.checkPrunableFrom(&overlapping[i], fetched.first); err != nil {
			return err
		}
	}
	if err := l.truncateAt(&fetched.base); err != nil {
		return err
	}
	l.replaceMu.Lock()
	defer l.replaceMu.Unlock()
	l.removeSegments(slices.DeleteFunc(overlapping, func(s segment) bool { return s.first < fetched.first }))
	return l.deleteObsoleteFiles()
}

// checkPrunableFrom returns an error if s contains a non-prunable record at or after position.
func (l *Ledger) checkPrunableFrom(s *segment, position uint64) error {
	file, err := openSegment(l.segmentPath(s.first))
	if err != nil {
		return err
	}
	defer file.Close()
	records, err := newScanner(file)
	if err != nil {
		return err
	}
	for records.position() < s.end {
		record, _, err := records.nextEntry()
		if err != nil {
			return err
		}
		if record != nil && record.Number >= position && !record.IsPrunable() {
			return fmt.Errorf("a peer has pruned record %d, which is neither a denial nor a repeat", record.Number)
		}
	}
	return nil
}
