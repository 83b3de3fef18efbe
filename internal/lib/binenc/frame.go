package binenc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

const frameHeaderBytes = 4

// WriteFrame writes a 4-byte length and the payload that appendPayload appends, in a single Write
// call. It builds the frame in scratch and returns scratch for reuse.
func WriteFrame(w io.Writer, scratch []byte, appendPayload func([]byte) []byte) ([]byte, error) {
	frame := appendPayload(append(scratch[:0], make([]byte, frameHeaderBytes)...))
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeaderBytes))
	_, err := w.Write(frame)
	return frame, err
}

// ReadFrame reads one frame of at most maxBytes into scratch, which grows only
// as data arrives. The result is valid until scratch is used again.
func ReadFrame(r io.Reader, scratch *bytes.Buffer, maxBytes int) ([]byte, error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := int64(binary.LittleEndian.Uint32(header[:]))
	if size > int64(maxBytes) {
		return nil, fmt.Errorf("%w: frame size %d exceeds the maximum of %d bytes", ErrMalformed, size, maxBytes)
	}
	scratch.Reset()
	if _, err := io.CopyN(scratch, r, size); err != nil {
		return nil, fmt.Errorf("reading a frame of %d bytes: %w", size, err)
	}
	return scratch.Bytes(), nil
}
