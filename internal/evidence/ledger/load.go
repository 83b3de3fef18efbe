package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"github.com/quorumgate/quorumgate/internal/lib/disk"
)

const stateFileName = "state.json"

// persistedState is the content of the state file: the data that cannot be derived from the segments.
type persistedState struct {
	Origin string `json:"origin"`
	// Floor is the position below which records have been pruned. Missing records below it are not a gap.
	Floor     uint64                      `json:"floor"`
	Followers map[string]followerProgress `json:"followers"`
	// Level is the cluster level, or zero if that is below compactionLevel.
	Level uint64 `json:"level,omitzero"`
	// CompactedEnd is the position below which segments contain no prunable records, so that they are not
	// scanned again after a restart.
	CompactedEnd uint64 `json:"compacted_end,omitzero"`
	// SizePrunedUntilMs is the time of the newest segment that was deleted because of the size limit.
	SizePrunedUntilMs int64 `json:"size_pruned_until_ms,omitzero"`
	// CommittedCount is the largest size that the tree is known to have reached. It is preserved when a
	// restart deletes the records after the last resume point.
	CommittedCount uint64 `json:"committed_count,omitzero"`
}

func (l *Ledger) loadDirectory() error {
	if err := os.MkdirAll(l.options.Directory, 0o700); err != nil {
		return err
	}
	if err := l.loadState(); err != nil {
		return err
	}
	entries, err := os.ReadDir(l.options.Directory)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := l.loadFile(entry.Name()); err != nil {
			return err
		}
	}
	if err := l.errorLog.loadFiles(entries); err != nil {
		return err
	}
	slices.Sort(l.quarantined)
	l.quarantined = slices.Compact(l.quarantined)
	l.state.CommittedCount = max(l.state.CommittedCount, l.findStoredEnd())
	_ = l.deleteObsoleteFiles() // pruneStep retries, and a failure is logged then.
	return disk.SyncDirectory(filepath.Dir(l.options.Directory))
}

// findStoredEnd returns the position after the last readable record, including the records of a segment that
// was not finalized before a crash.
func (l *Ledger) findStoredEnd() (end uint64) {
	if len(l.segments) > 0 {
		end = l.segments[len(l.segments)-1].end
	}
	for _, first := range l.quarantined {
		if first >= end {
			end = max(end, findLastIntactPosition(l.segmentPath(first)+quarantineSuffix))
		}
	}
	return end
}

// findLastIntactPosition returns the position after the last intact block in path, or zero.
func findLastIntactPosition(path string) uint64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	records, err := newScanner(file)
	if err != nil {
		return 0
	}
	for {
		end := records.decoder.nextPosition
		if records.readBlock() != nil {
			return end
		}
	}
}

// loadFile indexes one directory entry. It must be called in name order, which is also position order.
func (l *Ledger) loadFile(name string) error {
	path := filepath.Join(l.options.Directory, name)
	if strings.HasPrefix(name, "."+stateFileName) ||
		strings.HasPrefix(name, ".") && strings.Contains(name, segmentSuffix) {
		// This is a temporary file of an atomic write that a crash interrupted.
		return removeFile(path)
	}
	number, rest, isSegment := strings.Cut(name, segmentSuffix)
	first, err := strconv.ParseUint(number, 10, 64)
	if !isSegment || err != nil || rest != "" && rest != quarantineSuffix {
		return nil
	}
	if rest == quarantineSuffix {
		l.quarantined = append(l.quarantined, first)
		return nil
	}
	t, bodyBytes, err := readTrailer(path)
	if errors.Is(err, errCorrupt) || err == nil && t.span.Begin != first {
		// This is usually the segment that was active at a crash, which resumeAt deletes.
		l.quarantined = append(l.quarantined, first)
		return os.Rename(path, path+quarantineSuffix)
	}
	if err != nil {
		return err
	}
	s := t.describeSegment(bodyBytes)
	s.isFinalized, s.hasPrunable = true, s.hasPrunable && s.end > l.state.CompactedEnd
	if count := len(l.segments); count > 0 && s.end <= l.segments[count-1].end {
		// A crash interrupted a merge before its sources were deleted.
		l.obsoleteFiles[path] = first
		return nil
	}
	l.segments = append(l.segments, &s)
	return nil
}

func (l *Ledger) loadState() error {
	l.state = persistedState{Origin: l.options.Origin}
	text, err := os.ReadFile(filepath.Join(l.options.Directory, stateFileName))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &l.state); err != nil {
		return fmt.Errorf("%s is corrupt; deleting it loses no records: %w", stateFileName, err)
	}
	if l.state.Origin != l.options.Origin {
		return fmt.Errorf("the directory belongs to ledger %s, expected %s; move it away",
			l.state.Origin, l.options.Origin)
	}
	return nil
}

func (l *Ledger) saveState() error {
	l.mu.Lock()
	l.state.CommittedCount, l.state.CompactedEnd = max(l.state.CommittedCount, l.builder.span.End), 0
	for _, s := range l.segments {
		if s.hasPrunable || !s.isFinalized {
			break
		}
		l.state.CompactedEnd = s.end
	}
	text, err := json.Marshal(&l.state, json.Deterministic(true))
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return renameio.WriteFile(
		filepath.Join(l.options.Directory, stateFileName), text, 0o600, renameio.WithTempDir(l.options.Directory),
	)
}
