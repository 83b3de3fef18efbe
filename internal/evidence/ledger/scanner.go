package ledger

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

const receiptSumBytes = 8

// scanner reads the entries of one segment in order. It verifies each block before it returns any of its
// entries.
type scanner struct {
	// resumePoint is the state before the next entry.
	resumePoint
	frames     frameReader
	decoder    decoder
	block      []blockEntry
	blockIndex int
}

// blockEntry is a record or, if run is not nil, a run of pruned records.
type blockEntry struct {
	record fsm.Record
	run    *prunedRun
}

func newScanner(source io.ReaderAt) (*scanner, error) {
	s := &scanner{frames: frameReader{source: source}}
	payload, err := s.frames.readFrame()
	if err != nil {
		return nil, err
	}
	if s.resumePoint, err = parseResumePoint(payload); err != nil {
		return nil, fmt.Errorf("%w: %w", errCorrupt, err)
	}
	s.decoder.nextPosition = s.position()
	return s, nil
}

func (s *scanner) position() uint64 { return s.frontier.End }

// peekEntry returns the next entry, which must exist, without consuming it.
func (s *scanner) peekEntry() (*blockEntry, error) {
	if s.blockIndex == len(s.block) {
		if err := s.readBlock(); err != nil {
			return nil, err
		}
	}
	return &s.block[s.blockIndex], nil
}

// nextEntry consumes the next entry, which must exist, and returns either a record or a pruned run. The result
// is valid until the next call.
func (s *scanner) nextEntry() (*fsm.Record, *prunedRun, error) {
	entry, err := s.peekEntry()
	if err != nil {
		return nil, nil, err
	}
	s.blockIndex++
	if entry.run != nil {
		s.frontier.AppendSpan(&entry.run.Span)
		return nil, entry.run, nil
	}
	s.frontier.AppendLeaf(&entry.record.Receipt)
	s.policies.applyRecord(&entry.record)
	return &entry.record, nil, nil
}

// skipTo advances to position. If position is inside a pruned run, it stops before that run.
func (s *scanner) skipTo(position uint64) error {
	for s.position() < position {
		entry, err := s.peekEntry()
		if err != nil || entry.run != nil && entry.run.End > position {
			return err
		}
		if _, _, err := s.nextEntry(); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) readBlock() error {
	payload, err := s.frames.readFrame()
	if err != nil {
		return err
	}
	if len(payload) <= receiptSumBytes {
		return s.frames.newCorruptionError("a block without records")
	}
	sumOffset := len(payload) - receiptSumBytes
	sum := binary.LittleEndian.Uint64(payload[sumOffset:])
	r := binenc.NewReader(payload[:sumOffset])
	for s.block, s.blockIndex = s.block[:0], 0; r.More(); {
		s.block = append(s.block, blockEntry{run: s.decoder.readPrunedRun(&r)})
		if entry := &s.block[len(s.block)-1]; entry.run == nil {
			s.decoder.readRecord(&r, &entry.record)
			sum -= binary.LittleEndian.Uint64(entry.record.Receipt[:])
		}
	}
	if r.Err() != nil || sum != 0 {
		return s.frames.newCorruptionError("the records do not match their receipts")
	}
	return nil
}
