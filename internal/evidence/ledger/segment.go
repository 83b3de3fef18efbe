package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// A segment file is a sequence of frames: a header that contains a resumePoint, blocks of records and, once
// the segment is finalized, a trailer followed by the trailer's length. A frame consists of the payload
// length, the payload's CRC-32C and the payload.
const (
	frameHeaderBytes = 8
	lengthFieldBytes = 4
	maxTrailerBytes  = 8 << 10
	// maxFrameBytes is much larger than the largest change record and the largest resume point.
	maxFrameBytes = 64 << 20

	segmentSuffix    = ".seg"
	quarantineSuffix = ".damaged"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errCorrupt = errors.New("corrupt")
)

// segment describes the file that contains positions [first, end). Readers work on a copy from cloneSegment.
type segment struct {
	first, end        uint64
	baseRoot, endRoot fsm.Digest
	// base is the frontier at first. It is never modified.
	base Span
	// oldestMs and newestMs are the earliest and latest calendar times of the records.
	oldestMs, newestMs int64
	// bodyBytes is the size of the header and the blocks.
	bodyBytes   int64
	headerBytes int64
	// prunedCount is the number of records that pruned runs have replaced.
	prunedCount uint64
	// hasPrunable is false only if the segment is known to contain no prunable record.
	hasPrunable bool
	// isFinalized is true once the file is complete and synced.
	isFinalized bool
	// fileGeneration is Ledger.fileGeneration at the time that the segment was cloned.
	fileGeneration uint64
}

// precedes reports whether next continues the tree at the end of s.
func (s *segment) precedes(next *segment) bool {
	return s.end == next.first && s.endRoot == next.baseRoot
}

func formatSegmentName(first uint64) string { return fmt.Sprintf("%020d%s", first, segmentSuffix) }

// segmentTrailer summarizes a segment, so that a reader can skip it without decoding its records.
type segmentTrailer struct {
	base, span         Span
	oldestMs, newestMs int64
	prunedCount        uint64
	// headerBytes and hasPrunable are not encoded in the trailer.
	headerBytes int64
	hasPrunable bool
}

func (t *segmentTrailer) computeEndFrontier() Span {
	frontier := t.base.Clone()
	frontier.AppendSpan(&t.span)
	return frontier
}

func (t *segmentTrailer) describeSegment(bodyBytes int64) segment {
	frontier := t.computeEndFrontier()
	return segment{
		first: t.span.Begin, end: t.span.End, baseRoot: t.base.Root(), endRoot: frontier.Root(),
		oldestMs: t.oldestMs, newestMs: t.newestMs, bodyBytes: bodyBytes,
		base: t.base, headerBytes: t.headerBytes, prunedCount: t.prunedCount, hasPrunable: t.hasPrunable,
	}
}

func (t *segmentTrailer) encodeTrailer() []byte {
	frame := t.span.appendBinary(t.base.appendBinary(startFrame(nil)))
	frame = binenc.AppendInt(binenc.AppendInt(frame, t.oldestMs), t.newestMs)
	if t.prunedCount > 0 {
		frame = binenc.AppendUint(frame, t.prunedCount)
	}
	frame = endFrame(frame)
	return binary.LittleEndian.AppendUint32(frame, uint32(len(frame)))
}

// readTrailer returns the trailer of the segment file at path, and the number of bytes before the trailer.
func readTrailer(path string) (t segmentTrailer, bodyBytes int64, err error) {
	file, err := openSegment(path)
	if err != nil {
		return t, 0, err
	}
	defer file.Close()
	fileBytes, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return t, 0, err
	}
	var size [lengthFieldBytes]byte
	_, err = file.ReadAt(size[:], fileBytes-lengthFieldBytes)
	trailerBytes := int64(binary.LittleEndian.Uint32(size[:]))
	bodyBytes = fileBytes - lengthFieldBytes - trailerBytes
	if err != nil || trailerBytes > maxTrailerBytes || bodyBytes < 0 {
		return t, 0, fmt.Errorf("%w: the segment trailer is missing or invalid", errCorrupt)
	}
	frames := frameReader{source: file, offset: bodyBytes}
	payload, err := frames.readFrame()
	if err != nil {
		return t, 0, err
	}
	r := binenc.NewReader(payload)
	t = segmentTrailer{base: readSpan(&r), span: readSpan(&r), oldestMs: r.Int(), newestMs: r.Int()}
	if r.More() {
		t.prunedCount = r.Uint()
	}
	if _, err := file.ReadAt(size[:], 0); err != nil {
		return t, 0, err
	}
	t.headerBytes = frameHeaderBytes + int64(binary.LittleEndian.Uint32(size[:]))
	t.hasPrunable = t.prunedCount == 0
	r.Require(t.base.Begin == 0 && t.base.End == t.span.Begin)
	if r.Close() != nil {
		return t, 0, fmt.Errorf("%w: the segment trailer is missing or invalid", errCorrupt)
	}
	return t, bodyBytes, nil
}

// openSegment opens path for reading, and reports a missing file as errCorrupt.
func openSegment(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", errCorrupt, err)
	}
	return file, err
}

// startFrame resets buf to a placeholder for a frame header. The caller appends the payload and calls
// endFrame.
func startFrame(buf []byte) []byte { return append(buf[:0], make([]byte, frameHeaderBytes)...) }

// endFrame writes the payload length and checksum into the header of frame.
func endFrame(frame []byte) []byte {
	payload := frame[frameHeaderBytes:]
	binary.LittleEndian.PutUint32(frame, uint32(len(payload)))
	binary.LittleEndian.PutUint32(frame[lengthFieldBytes:], crc32.Checksum(payload, castagnoli))
	return frame
}

// frameReader reads frames that are known to exist, so it reports every failure as errCorrupt.
type frameReader struct {
	source io.ReaderAt
	offset int64
	buf    []byte
}

// readFrame returns the next payload, which is valid until the next call.
func (f *frameReader) readFrame() ([]byte, error) {
	var header [frameHeaderBytes]byte
	if _, err := f.source.ReadAt(header[:], f.offset); err != nil {
		return nil, f.newCorruptionError(err.Error())
	}
	size := int(binary.LittleEndian.Uint32(header[:]))
	if size == 0 || size > maxFrameBytes {
		return nil, f.newCorruptionError(fmt.Sprintf("frame size %d is not between 1 and %d", size, maxFrameBytes))
	}
	f.buf = slices.Grow(f.buf[:0], size)[:size]
	if _, err := f.source.ReadAt(f.buf, f.offset+frameHeaderBytes); err != nil {
		return nil, f.newCorruptionError(err.Error())
	}
	if crc32.Checksum(f.buf, castagnoli) != binary.LittleEndian.Uint32(header[lengthFieldBytes:]) {
		return nil, f.newCorruptionError("checksum mismatch")
	}
	f.offset += frameHeaderBytes + int64(size)
	return f.buf, nil
}

func (f *frameReader) newCorruptionError(reason string) error {
	return fmt.Errorf("%w near byte %d: %s", errCorrupt, f.offset, reason)
}

// forEachFrame calls visit with each checksum-verified payload in the first bodyBytes of the file at path.
func forEachFrame(path string, bodyBytes int64, visit func(payload []byte)) error {
	file, err := openSegment(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for frames := (frameReader{source: file}); frames.offset < bodyBytes; {
		payload, err := frames.readFrame()
		if err != nil {
			return err
		}
		visit(payload)
	}
	return nil
}
