package httpapi

import (
	"errors"
	"io"
	"math/bits"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// Buffers above smallBodyBytes, and the copies made of their contents, share maxBodyMemoryBytes.
	smallBodyBytes     = 32 << 10
	maxBodyMemoryBytes = 512 << 20
	// Buffers of up to maxPooledBytes have a power of two as their capacity, and are reused.
	maxPooledShift = 20
	maxPooledBytes = 1 << maxPooledShift
	// bufferGrowthFactor bounds the memory of a body relative to the bytes received.
	bufferGrowthFactor = 4
)

var errNoBodyMemory = errors.New("the memory budget for request bodies is exhausted")

// bufferPools is indexed by the base 2 logarithm of the capacity, and holds *[]byte.
var bufferPools [maxPooledShift + 1]sync.Pool

// bodyBuffer holds one request body, and charges its capacity to budget before allocating it.
type bodyBuffer struct {
	budget        *semaphore.Weighted
	reservedBytes int64
	data          *[]byte
}

// readAll reads source, which has at most maxBytes, to its end. The buffer grows as
// the data arrives, so a large Content-Length alone reserves no memory.
func (b *bodyBuffer) readAll(source io.Reader, maxBytes int64) ([]byte, error) {
	var body []byte
	for {
		if len(body) == cap(body) {
			// The extra byte lets the last Read report io.EOF or an oversized body.
			capacityBytes := min(max(smallBodyBytes, bufferGrowthFactor*int64(len(body))), maxBytes+1)
			if capacityBytes <= int64(len(body)) {
				return nil, io.ErrShortBuffer
			}
			if err := b.growBuffer(body, capacityBytes); err != nil {
				return nil, err
			}
			body = (*b.data)[:len(body)]
		}
		byteCount, err := source.Read(body[len(body):cap(body)])
		body = body[:len(body)+byteCount]
		if errors.Is(err, io.EOF) {
			return body, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// growBuffer moves contents to a buffer of at least capacityBytes. Both buffers count during the copy.
func (b *bodyBuffer) growBuffer(contents []byte, capacityBytes int64) error {
	shift := bits.Len64(uint64(capacityBytes - 1))
	if shift <= maxPooledShift {
		capacityBytes = 1 << shift
	}
	next := bodyBuffer{budget: b.budget}
	if capacityBytes > smallBodyBytes {
		if err := next.reserveBytes(capacityBytes); err != nil {
			return err
		}
	}
	if shift <= maxPooledShift {
		next.data, _ = bufferPools[shift].Get().(*[]byte)
	}
	if next.data == nil {
		next.data = new(make([]byte, capacityBytes))
	}
	copy(*next.data, contents)
	b.releaseMemory()
	*b = next
	return nil
}

// reserveBytes takes byteCount from the budget until releaseMemory.
func (b *bodyBuffer) reserveBytes(byteCount int64) error {
	if !b.budget.TryAcquire(byteCount) {
		return errNoBodyMemory
	}
	b.reservedBytes += byteCount
	return nil
}

// releaseMemory empties b, and returns its memory to the pool and the budget. It is idempotent.
func (b *bodyBuffer) releaseMemory() {
	if b.data != nil && cap(*b.data) <= maxPooledBytes {
		bufferPools[bits.TrailingZeros(uint(cap(*b.data)))].Put(b.data)
	}
	if b.reservedBytes > 0 {
		b.budget.Release(b.reservedBytes)
	}
	b.data, b.reservedBytes = nil, 0
}
