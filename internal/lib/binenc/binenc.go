package binenc

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is the only error that a Reader returns.
var ErrMalformed = errors.New("malformed binary data")

// AppendUint appends an unsigned varint.
func AppendUint(buf []byte, n uint64) []byte { return binary.AppendUvarint(buf, n) }

// AppendInt appends a signed varint.
func AppendInt(buf []byte, n int64) []byte { return binary.AppendVarint(buf, n) }

// AppendCount appends a length or a number of items.
func AppendCount(buf []byte, n int) []byte { return AppendUint(buf, uint64(n)) }

// AppendUint64 appends n as 8 little-endian bytes. Use it for uniformly distributed values such as
// hashes, which a varint would lengthen.
func AppendUint64(buf []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(buf, n) }

// AppendBool appends one byte.
func AppendBool(buf []byte, b bool) []byte {
	if b {
		return append(buf, 1)
	}
	return append(buf, 0)
}

// AppendBytes appends the length of b and then b.
func AppendBytes[T string | []byte](buf []byte, b T) []byte {
	return append(AppendCount(buf, len(b)), b...)
}

// Reader decodes the output of the Append functions. Its error is sticky: after the first failure
// every read returns a zero value, so a decoder only needs to check Err once, at the end.
type Reader struct {
	unread []byte
	failed bool
}

// NewReader reads from data, which it does not copy.
func NewReader(data []byte) Reader { return Reader{unread: data} }

// Require puts the reader in the failed state if ok is false.
func (r *Reader) Require(ok bool) {
	if !ok {
		r.unread, r.failed = nil, true
	}
}

// Err returns ErrMalformed once any read has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Close returns ErrMalformed if any read has failed or if unread input remains.
func (r *Reader) Close() error {
	r.Require(!r.More())
	return r.Err()
}

// More reports whether any input is left.
func (r *Reader) More() bool { return len(r.unread) > 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.unread)
	if size <= 0 {
		r.Require(false)
		return 0
	}
	r.unread = r.unread[size:]
	return n
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// IntInRange reads a signed varint, and fails unless minValue <= value <= maxValue.
func (r *Reader) IntInRange(minValue, maxValue int64) int64 {
	n := r.Int()
	r.Require(minValue <= n && n <= maxValue)
	return n
}

// Count reads a length or an item count. It fails if the value exceeds the number of unread bytes,
// so each item must occupy at least one byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.unread)) {
		r.Require(false)
		return 0
	}
	return int(n)
}

// ReadFull reads exactly len(buf) bytes into buf. On failure it zeroes buf.
func (r *Reader) ReadFull(buf []byte) {
	if len(buf) > len(r.unread) {
		r.Require(false)
		clear(buf)
		return
	}
	r.unread = r.unread[copy(buf, r.unread):]
}

// Uint64 reads 8 little-endian bytes.
func (r *Reader) Uint64() uint64 {
	var b [8]byte
	r.ReadFull(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	var b [1]byte
	r.ReadFull(b[:])
	return b[0]
}

// Bool reads one byte that must be 0 or 1.
func (r *Reader) Bool() bool {
	b := r.Byte()
	r.Require(b <= 1)
	return b == 1
}

// Bytes reads length-prefixed bytes. The result shares the reader's input.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	b := r.unread[:n:n]
	r.unread = r.unread[n:]
	return b
}

// Text reads length-prefixed bytes into a string.
func (r *Reader) Text() string { return string(r.Bytes()) }
