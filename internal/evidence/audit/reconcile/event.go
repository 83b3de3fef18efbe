package reconcile

import (
	"encoding/binary"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// eventKind orders the events with the same key: evidence records sort before access log lines.
type eventKind byte

const (
	eventPass eventKind = iota
	eventReplayedPass
	eventFail
	eventError
	eventDispatched
	eventRejected
)

// event is an evidence record or a log line, in the form that is sorted and joined by key.
type event struct {
	// key is the digest of a request ID, a receipt or the digest of an edge request ID, depending on the
	// sorter.
	key  fsm.Digest
	kind eventKind
	// inputIndex and position are the file index and line number of a log line. For a record, position is its
	// position in its log.
	inputIndex uint32
	position   uint64
	timeMs     int64
	// requestID is the request ID digest of a record whose key is its receipt.
	requestID fsm.Digest
	// isExempt is true if the request's path or method may be dispatched without a decision.
	isExempt                   bool
	requestIDText, description string
}

// appendBinary encodes e so that the bytes sort by key, kind, inputIndex and position.
func (e *event) appendBinary(buf []byte) []byte {
	buf = append(append(buf, e.key[:]...), byte(e.kind))
	buf = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(buf, e.inputIndex), e.position)
	buf = binenc.AppendBool(binenc.AppendInt(buf, e.timeMs), e.isExempt)
	buf = binenc.AppendBytes(binenc.AppendBytes(buf, e.requestIDText), e.description)
	if !e.requestID.IsZero() {
		buf = append(buf, e.requestID[:]...)
	}
	return buf
}

func decodeEvent(item []byte) (e event, err error) {
	r := binenc.NewReader(item)
	r.ReadFull(e.key[:])
	e.kind = eventKind(r.Byte())
	var location [12]byte
	r.ReadFull(location[:])
	e.inputIndex, e.position = binary.BigEndian.Uint32(location[:]), binary.BigEndian.Uint64(location[4:])
	e.timeMs, e.isExempt, e.requestIDText, e.description = r.Int(), r.Bool(), r.Text(), r.Text()
	if r.More() {
		r.ReadFull(e.requestID[:])
	}
	return e, r.Close()
}

// drainEvents calls visit for each event in source, ordered by key and then by kind.
func drainEvents(source *sorter, visit func(event) error) error {
	return source.drain(func(item []byte) error {
		e, err := decodeEvent(item)
		if err != nil {
			return err
		}
		return visit(e)
	})
}
