package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/disk"
)

const (
	errorSuffix = ".errors"
	// The error log may use MaxBytes/errorLogBytesDivisor, in addition to the ledger's budget.
	errorLogBytesDivisor = 16
	maxErrorFileBytes    = 4 << 20
)

// errorLog stores this node's ERROR responses on disk as a hash chain. A file is a sequence of frames, each of
// which contains a chainHead and the entries that follow it.
type errorLog struct {
	directory, node string
	maxBytes        int64
	maxAge          time.Duration
	// writtenCount mirrors head.sequence for readers that must not block on mu during disk I/O.
	writtenCount atomic.Uint64

	mu    sync.Mutex
	files []errorFile
	head  chainHead
	// canAppend is true if this process created the last file and its last write succeeded.
	canAppend bool
}

// chainHead is the number of entries in the hash chain and the receipt of the last entry.
type chainHead struct {
	sequence uint64
	receipt  fsm.Digest
}

type errorFile struct {
	firstSequence         uint64
	sizeBytes             int64
	createdAt, modifiedAt time.Time
}

func (f *errorLog) filePath(first uint64) string {
	return filepath.Join(f.directory, fmt.Sprintf("%020d%s", first, errorSuffix))
}

// loadFiles indexes the error log files among entries, and recovers the head of the chain.
func (f *errorLog) loadFiles(entries []os.DirEntry) error {
	for _, entry := range entries {
		number, hasSuffix := strings.CutSuffix(entry.Name(), errorSuffix)
		first, err := strconv.ParseUint(number, 10, 64)
		if !hasSuffix || err != nil {
			continue
		}
		info, err := os.Stat(f.filePath(first))
		if err != nil {
			return err
		}
		f.files = append(f.files, errorFile{firstSequence: first, sizeBytes: info.Size(), modifiedAt: info.ModTime()})
	}
	for _, file := range slices.Backward(f.files) {
		// A torn last frame was never synced, so no reader has seen it and it can be ignored.
		err := f.scanFile(file, func(e *ErrorEntry) { f.head = chainHead{e.Sequence + 1, e.Receipt} })
		if err != nil && !errors.Is(err, errCorrupt) {
			return err
		}
		if f.head.sequence > 0 {
			break
		}
	}
	if n := len(f.files); n > 0 && f.files[n-1].firstSequence > f.head.sequence {
		f.head = chainHead{sequence: f.files[n-1].firstSequence}
	}
	f.writtenCount.Store(f.head.sequence)
	return nil
}

// scanFile calls visit for each entry in file, with its receipt recomputed.
func (f *errorLog) scanFile(file errorFile, visit func(*ErrorEntry)) error {
	return forEachFrame(f.filePath(file.firstSequence), file.sizeBytes, func(payload []byte) {
		r := binenc.NewReader(payload)
		entry := ErrorEntry{Node: f.node, Sequence: r.Uint(), Previous: readDigest(&r)}
		for r.More() {
			entry.readBinary(&r)
			if r.Err() == nil {
				entry.Receipt = entry.ComputeReceipt()
				visit(&entry)
				entry.Sequence, entry.Previous = entry.Sequence+1, entry.Receipt
			}
		}
	})
}

// appendEntries links entries into the chain, writes them as one frame and syncs the file.
func (f *errorLog) appendEntries(entries []ErrorEntry) error {
	if len(entries) == 0 {
		return nil
	}
	head := f.head
	frame := append(binenc.AppendUint(startFrame(nil), head.sequence), head.receipt[:]...)
	for i := range entries {
		e := &entries[i]
		e.Node, e.Sequence, e.Previous = f.node, head.sequence, head.receipt
		frame, head = e.appendBinary(frame), chainHead{head.sequence + 1, e.ComputeReceipt()}
	}
	last := f.selectAppendFile(time.Now())
	f.canAppend = false
	file, err := os.OpenFile(f.filePath(last.firstSequence), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(endFrame(frame), last.sizeBytes)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil && last.sizeBytes == 0 {
		err = disk.SyncDirectory(f.directory)
	}
	if err != nil {
		return err
	}
	last.sizeBytes, last.modifiedAt = last.sizeBytes+int64(len(frame)), time.Now()
	f.head, f.canAppend = head, true
	f.writtenCount.Store(head.sequence)
	return nil
}

// selectAppendFile returns the last file if it is within its size and age limits, and otherwise adds a file.
func (f *errorLog) selectAppendFile(now time.Time) *errorFile {
	if n := len(f.files); n > 0 {
		last := &f.files[n-1]
		if f.canAppend && last.sizeBytes < min(maxErrorFileBytes, f.maxBytes/4) &&
			now.Sub(last.createdAt) < f.maxAge/8 {
			return last
		}
		if last.firstSequence == f.head.sequence {
			// The file contains no complete frame, so its name is reused.
			f.files = f.files[:n-1]
		}
	}
	f.files = append(f.files, errorFile{firstSequence: f.head.sequence, createdAt: now, modifiedAt: now})
	return &f.files[len(f.files)-1]
}

// pruneFiles deletes the oldest files that exceed maxBytes or maxAge. It keeps the last file, which contains
// the head of the chain.
func (f *errorLog) pruneFiles(now time.Time) error {
	var usedBytes int64
	for _, file := range f.files {
		usedBytes += file.sizeBytes + fileOverheadBytes
	}
	for len(f.files) > 1 && (usedBytes > f.maxBytes || now.Sub(f.files[0].modifiedAt) > f.maxAge) {
		if err := removeFile(f.filePath(f.files[0].firstSequence)); err != nil {
			return err
		}
		usedBytes -= f.files[0].sizeBytes + fileOverheadBytes
		f.files = f.files[1:]
	}
	return nil
}

// FlushErrors writes all pending ERROR responses to the error log, and returns the number of entries in the
// log.
func (l *Ledger) FlushErrors() uint64 {
	// Entries that cannot be written are counted as dropped, and the periodic flush logs the cause.
	_ = l.writeErrors()
	return l.errorLog.writtenCount.Load()
}

// ReadErrors calls visit for consecutive entries of one file with sequence numbers in [from, to), and returns
// the visited range [first, end). first is greater than from if entries were pruned or are corrupt.
func (l *Ledger) ReadErrors(from, to uint64, visit func(*ErrorEntry) (more bool)) (first, end uint64, err error) {
	f := &l.errorLog
	f.mu.Lock()
	files, count := slices.Clone(f.files), f.head.sequence
	f.mu.Unlock()
	to = max(from, min(to, count))
	first, end = to, to
	more := true
	for i, file := range files {
		if i+1 < len(files) && files[i+1].firstSequence <= from {
			continue
		}
		err := f.scanFile(file, func(e *ErrorEntry) {
			if more && from <= e.Sequence && e.Sequence < to {
				first, end, more = min(first, e.Sequence), e.Sequence+1, visit(e)
			}
		})
		if err != nil && !errors.Is(err, errCorrupt) {
			return 0, 0, err
		}
		if first < to {
			break
		}
	}
	return first, end, nil
}
