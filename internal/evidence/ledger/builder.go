package ledger

import (
	"encoding/binary"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

const (
	targetBlockBytes = 256 << 10
	// A segment ends when it reaches maxSegmentBytes or maxSegmentEntries dictionary entries. Larger segments
	// would repeat fewer digests, but need more memory to write and more time to seek in.
	maxSegmentBytes   = 32 << 20
	maxSegmentEntries = 1 << 17
)

// segmentBuilder encodes records into the frames of one segment. A block contains records followed by the sum
// of their receipts, which lets the scanner verify that it decoded the original records. A segment is one ledger
// file, and a receipt is a record's SHA-256 leaf hash.
type segmentBuilder struct {
	segmentTrailer
	encoder   *encoder
	policies  retainedPolicies
	bodyBytes int64

	block      []byte
	receiptSum uint64
}

// startSegment starts an empty segment at the resume point, and returns its header frame.
func (b *segmentBuilder) startSegment(point resumePoint) []byte {
	if b.encoder == nil {
		b.encoder = newEncoder()
	}
	b.encoder.reset()
	frame := endFrame(point.appendBinary(startFrame(nil)))
	b.segmentTrailer = segmentTrailer{
		base:        point.frontier,
		span:        NewSpan(point.frontier.End),
		headerBytes: int64(len(frame)),
	}
	b.policies, b.bodyBytes = point.policies, int64(len(frame))
	b.block, b.receiptSum = startFrame(b.block), 0
	return frame
}

// includeTime extends the segment's time range to include calendarMs.
func (b *segmentBuilder) includeTime(calendarMs int64) {
	// Records written before the cluster clock is initialized have time zero.
	if b.oldestMs == 0 {
		b.oldestMs, b.newestMs = calendarMs, calendarMs
	}
	b.oldestMs, b.newestMs = min(b.oldestMs, calendarMs), max(b.newestMs, calendarMs)
}

func (b *segmentBuilder) appendRecord(record *fsm.Record) {
	b.includeTime(record.CalendarMs)
	b.hasPrunable = b.hasPrunable || record.IsPrunable()
	b.block = b.encoder.appendRecord(b.block, record)
	b.receiptSum += binary.LittleEndian.Uint64(record.Receipt[:])
	b.span.AppendLeaf(&record.Receipt)
	b.policies.applyRecord(record)
}

func (b *segmentBuilder) isEmpty() bool      { return b.span.End == b.span.Begin }
func (b *segmentBuilder) isBlockEmpty() bool { return len(b.block) == frameHeaderBytes }
func (b *segmentBuilder) isBlockFull() bool  { return len(b.block) >= targetBlockBytes }

// finishBlock returns the current block as a frame, and starts the next block in nextBuffer.
func (b *segmentBuilder) finishBlock(nextBuffer []byte) []byte {
	frame := endFrame(binenc.AppendUint64(b.block, b.receiptSum))
	b.bodyBytes += int64(len(frame))
	b.block, b.receiptSum = startFrame(nextBuffer), 0
	return frame
}

// buildResumePoint returns the resume point after the last record.
func (b *segmentBuilder) buildResumePoint() resumePoint {
	if b.isEmpty() {
		return (&resumePoint{frontier: b.base, policies: b.policies}).clone()
	}
	return resumePoint{
		frontier: b.computeEndFrontier(),
		policies: b.policies.selectReferenced(b.encoder.clusterMs, true),
	}
}
