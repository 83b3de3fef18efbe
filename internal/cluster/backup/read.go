package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// maxFrameBytes is much larger than any log entry or resume point.
const maxFrameBytes = 256 << 20

// Backup is the contents of a verified backup file.
type Backup struct {
	Header
	// SHA256 is the digest of the entire file.
	SHA256    fsm.Digest
	SizeBytes int64
	// State is the snapshot with the file's log entries applied.
	State *fsm.State
}

// RecordSink receives the records that a backup's log entries produce.
type RecordSink interface {
	// InheritTree is called first, unless the backup starts at the first record.
	InheritTree(resumePoint []byte) error
	Append(record *fsm.Record)
	// Sync is called between entries, to limit records to the disk's write rate.
	Sync() error
}

type discardSink struct{}

func (discardSink) InheritTree([]byte) error { return nil }
func (discardSink) Append(*fsm.Record)       {}
func (discardSink) Sync() error              { return nil }

// Inspect is like Read, but discards the records.
func Inspect(path string) (*Backup, error) { return Read(path, discardSink{}) }

// Read verifies the backup at path, loads it, and passes its records to records.
func Read(path string, records RecordSink) (*Backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b := &Backup{}
	body, err := b.verifyFile(file)
	if err == nil {
		err = b.loadBody(&frameReader{source: bufio.NewReaderSize(body, bufferBytes)}, records)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return b, nil
}

// verifyFile checks the version and the checksum, and returns a reader of the bytes between them.
func (b *Backup) verifyFile(file *os.File) (io.Reader, error) {
	const maxLineBytes = 32
	var version int
	_, err := fmt.Fscanf(io.NewSectionReader(file, 0, maxLineBytes), magicLineFormat, &version)
	if err != nil || version < 1 {
		return nil, errors.New("this is not a quorumgate backup; if it is compressed, decompress it first")
	}
	if version > formatVersion {
		return nil, fmt.Errorf("backup format %d: %w", version, fsm.ErrNewerFormat)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	end := max(0, info.Size()-sha256.Size)
	hasher := sha256.New()
	if _, err := io.CopyN(hasher, file, end); err != nil {
		return nil, err
	}
	storedChecksum, err := io.ReadAll(io.LimitReader(file, sha256.Size))
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(storedChecksum, hasher.Sum(nil)) {
		return nil, errors.New("the backup is corrupt or truncated: its SHA-256 checksum does not match")
	}
	hasher.Write(storedChecksum)
	b.SHA256, b.SizeBytes = fsm.Digest(hasher.Sum(nil)), info.Size()
	start := int64(len(fmt.Sprintf(magicLineFormat, version)))
	return io.NewSectionReader(file, start, end-start), nil
}

func (b *Backup) loadBody(frames *frameReader, records RecordSink) error {
	header, err := frames.readFrameOfKind(frameHeader)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(header, &b.Header); err != nil {
		return err
	}
	if b.State, err = fsm.Restore(frames.source); err != nil {
		return err
	}
	resumePoint, err := frames.readFrameOfKind(frameResumePoint)
	if err == nil && len(resumePoint) > 0 {
		err = records.InheritTree(resumePoint)
	}
	if err != nil {
		return err
	}
	return b.replayEntries(frames, records)
}

func (b *Backup) replayEntries(frames *frameReader, records RecordSink) error {
	const syncIntervalBytes = 1 << 20
	var results []fsm.Result
	for unsyncedBytes := 0; ; {
		kind, body, err := frames.readFrame()
		switch {
		case err != nil || kind == frameEnd:
			return err
		case kind == frameMembers:
			b.State.RecordMembers(string(body), records.Append)
		case kind == frameEntry:
			if results, err = b.State.Apply(body, results[:0], records.Append); err != nil {
				return err
			}
		default:
			return binenc.ErrMalformed
		}
		if unsyncedBytes += len(body); unsyncedBytes > syncIntervalBytes {
			unsyncedBytes = 0
			if err := records.Sync(); err != nil {
				return err
			}
		}
	}
}

type frameReader struct {
	source  io.Reader
	scratch bytes.Buffer
}

// readFrame returns a body that is valid until the next call.
func (f *frameReader) readFrame() (kind byte, body []byte, err error) {
	frame, err := binenc.ReadFrame(f.source, &f.scratch, maxFrameBytes)
	if err != nil {
		return 0, nil, err
	}
	if len(frame) == 0 {
		return 0, nil, binenc.ErrMalformed
	}
	return frame[0], frame[1:], nil
}

func (f *frameReader) readFrameOfKind(expectedKind byte) ([]byte, error) {
	kind, body, err := f.readFrame()
	if err == nil && kind != expectedKind {
		err = binenc.ErrMalformed
	}
	return body, err
}
