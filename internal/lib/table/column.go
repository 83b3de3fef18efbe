package table

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	wordBytes = 8
	wordBits  = 8 * wordBytes
	// maxUnalignedBits is the widest value that one 64-bit load can read at any bit offset.
	maxUnalignedBits = wordBits - 8
)

// Column is a list of integers. An unpacked Column stores each value in 64 bits and can be appended
// to. A packed Column stores each value as its offset from the minimum, in as few bits as the range
// requires. The zero Column is empty and unpacked.
type Column struct {
	bytes    []byte
	minValue int64
	// savedBits is 64 minus the width of a value.
	savedBits uint8
}

// Append adds value to an unpacked column.
func (c *Column) Append(value int64) {
	c.bytes = binary.LittleEndian.AppendUint64(c.bytes, uint64(value))
}

// Reset empties an unpacked column and retains its memory.
func (c *Column) Reset() { c.bytes = c.bytes[:0] }

// At returns the value at index i.
func (c *Column) At(i int) int64 {
	bit := uint(i) * uint(wordBits-c.savedBits)
	return c.minValue + int64(binary.LittleEndian.Uint64(c.bytes[bit/8:])>>(bit%8)&(math.MaxUint64>>c.savedBits))
}

// Pack returns a packed copy of an unpacked column.
func (c *Column) Pack() Column {
	count := len(c.bytes) / wordBytes
	minValue, maxValue := int64(math.MaxInt64), int64(math.MinInt64)
	for i := range count {
		value := c.At(i)
		minValue, maxValue = min(minValue, value), max(maxValue, value)
	}
	width := bits.Len64(uint64(maxValue - minValue))
	if width > maxUnalignedBits {
		width = wordBits
	}
	// The extra word lets At load 64 bits at the last value.
	bytes := make([]byte, count*width/8+wordBytes)
	var pending uint64
	for i, offset, pendingBits := 0, 0, 0; i < count && width > 0; i++ {
		pending |= uint64(c.At(i)-minValue) << pendingBits
		binary.LittleEndian.PutUint64(bytes[offset:], pending)
		pendingBits += width
		offset, pending, pendingBits = offset+pendingBits/8, pending>>(pendingBits&^7), pendingBits%8
	}
	return Column{bytes: bytes, minValue: minValue, savedBits: uint8(wordBits - width)}
}
