package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// The repair protocol has one request per connection: a frame that contains a position. The response is one of
// these bytes. responseSegment is followed by a frame with the body of the segment that contains the position.
const (
	responseSegment = iota + 1
	responsePruned
	responseMissing
)

const (
	transferTimeout = time.Minute
	// maxTransfers limits concurrent responses, each of which buffers a segment in memory.
	maxTransfers     = 2
	maxTransferBytes = maxSegmentBytes + 2*maxFrameBytes
	maxRequestBytes  = 16
)

var (
	errPruned  = errors.New("the peer has pruned the records")
	errMissing = errors.New("the peer does not store the records")
)

// Serve handles segment requests from peers until listener or the ledger is closed.
func (l *Ledger) Serve(listener net.Listener) {
	defer context.AfterFunc(l.ctx, func() { _ = listener.Close() })()
	slots := make(chan struct{}, maxTransfers)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			defer l.limitConnectionLifetime(conn)()
			if err := l.serveSegmentRequest(conn); err != nil {
				l.options.Logger.Debug("sending a ledger segment to a peer failed", "error", err)
			}
		}()
	}
}

// limitConnectionLifetime closes conn after transferTimeout, when the ledger is closed, or when the returned
// function is called.
func (l *Ledger) limitConnectionLifetime(conn net.Conn) func() {
	ctx, cancel := context.WithTimeout(l.ctx, transferTimeout)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return cancel
}

func (l *Ledger) serveSegmentRequest(conn net.Conn) error {
	request, err := binenc.ReadFrame(conn, new(bytes.Buffer), maxRequestBytes)
	if err != nil {
		return err
	}
	r := binenc.NewReader(request)
	position := r.Uint()
	if err := r.Close(); err != nil {
		return err
	}
	body, err := l.readSegmentBody(position)
	response := byte(responseSegment)
	if errors.Is(err, errPruned) {
		response = responsePruned
	} else if err != nil {
		response = responseMissing
	}
	if _, err := conn.Write([]byte{response}); err != nil || response != responseSegment {
		return err
	}
	_, err = binenc.WriteFrame(conn, nil, func(buf []byte) []byte { return append(buf, body...) })
	return err
}

// readSegmentBody returns the checksum-verified frames of the segment that contains position.
func (l *Ledger) readSegmentBody(position uint64) ([]byte, error) {
	var s segment
	var readErr error
	// Deferred first, because quarantineIfCorrupt must not be called with l.replaceMu held.
	defer func() { l.quarantineIfCorrupt(&s, readErr) }()
	l.replaceMu.RLock()
	defer l.replaceMu.RUnlock()
	s, floor, err := l.findReadableSegment(l.ctx, position)
	switch {
	case err != nil:
		return nil, err
	case position < floor:
		return nil, errPruned
	case position < s.first || position >= s.end:
		return nil, errMissing
	}
	body := make([]byte, 0, s.bodyBytes)
	var frame []byte
	readErr = forEachFrame(l.segmentPath(s.first), s.bodyBytes, func(payload []byte) {
		frame = endFrame(append(startFrame(frame), payload...))
		body = append(body, frame...)
	})
	return body, readErr
}

// findReadableSegment returns a copy of the result of findSegment, or a zero segment, after all of its records
// have been written to its file. It also returns l.state.Floor.
func (l *Ledger) findReadableSegment(ctx context.Context, position uint64) (s segment, floor uint64, err error) {
	l.mu.Lock()
	if l.active != nil && position >= l.active.first {
		l.flushAndRotate()
	}
	if stored := l.findSegment(position); stored != nil {
		s = l.cloneSegment(stored)
	}
	floor = l.state.Floor
	l.mu.Unlock()
	if !s.isFinalized {
		err = l.writer.waitUntilDrained(ctx)
	}
	return s, floor, err
}

// requestSegment fetches from peer the body of the segment that contains position.
func (l *Ledger) requestSegment(peer string, position uint64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(l.ctx, dialTimeout)
	defer cancel()
	conn, err := l.options.Dial(ctx, peer)
	if err != nil {
		return nil, err
	}
	defer l.limitConnectionLifetime(conn)()
	appendRequest := func(buf []byte) []byte { return binenc.AppendUint(buf, position) }
	if _, err := binenc.WriteFrame(conn, nil, appendRequest); err != nil {
		return nil, err
	}
	var response [1]byte
	if _, err := io.ReadFull(conn, response[:]); err != nil {
		return nil, err
	}
	switch response[0] {
	case responseSegment:
		return binenc.ReadFrame(conn, new(bytes.Buffer), maxTransferBytes)
	case responsePruned:
		return nil, errPruned
	case responseMissing:
		return nil, errMissing
	}
	return nil, fmt.Errorf("unknown response code %d", response[0])
}
