package table

import "slices"

const chunkRows = 256

// Row is one key and its value.
type Row[V any] struct {
	Key   Key
	Value V
}

// Table is a hash map whose rows are stored contiguously at positions 0 to Len()-1. The zero Table
// is empty and ready to use.
type Table[V any] struct {
	chunks []*[chunkRows]Row[V]
	// shared marks the chunks that a Snapshot may reference. They are copied before a write.
	shared []bool
	length int
	index  Index
}

// Len returns the number of rows.
func (t *Table[V]) Len() int { return t.length }

// At returns the row at position. The row is read-only and is valid until the table is next
// modified.
func (t *Table[V]) At(position int) *Row[V] {
	return &t.chunks[position/chunkRows][position%chunkRows]
}

// Find returns the position of key.
func (t *Table[V]) Find(key *Key) (int, bool) {
	if t.length == 0 {
		return 0, false
	}
	position, ok := t.index.Find(HashKey(key), func(p uint32) bool { return t.At(int(p)).Key == *key })
	return int(position), ok
}

// Get returns a read-only pointer to the value of key, or nil if key is not present.
func (t *Table[V]) Get(key *Key) *V {
	if position, ok := t.Find(key); ok {
		return &t.At(position).Value
	}
	return nil
}

// MutableAt returns a writable pointer to the value at position.
func (t *Table[V]) MutableAt(position int) *V { return &t.mutableRow(position).Value }

// Put sets the value of key. A new key is appended as the last row.
func (t *Table[V]) Put(key *Key, value V) {
	if position, ok := t.Find(key); ok {
		*t.MutableAt(position) = value
		return
	}
	if t.length == len(t.chunks)*chunkRows {
		t.chunks, t.shared = append(t.chunks, new([chunkRows]Row[V])), append(t.shared, false)
	}
	*t.mutableRow(t.length) = Row[V]{*key, value}
	t.index.Add(HashKey(key), uint32(t.length))
	t.length++
}

// Delete removes key, if present, and moves the last row to its position.
func (t *Table[V]) Delete(key Key) {
	position, ok := t.Find(&key)
	if !ok {
		return
	}
	t.index.Remove(HashKey(&key), uint32(position))
	t.length--
	if last := *t.At(t.length); position != t.length {
		*t.mutableRow(position) = last
		t.index.Move(HashKey(&last.Key), uint32(t.length), uint32(position))
	}
	// Retain one empty chunk, so that a table whose length oscillates around a chunk boundary does not
	// reallocate.
	if maxChunkCount := t.length/chunkRows + 2; len(t.chunks) > maxChunkCount {
		t.chunks, t.shared = slices.Delete(t.chunks, maxChunkCount, len(t.chunks)), t.shared[:maxChunkCount]
	}
}

// mutableRow returns the row at position, after copying its chunk if a Snapshot shares it.
func (t *Table[V]) mutableRow(position int) *Row[V] {
	if chunk := position / chunkRows; t.shared[chunk] {
		private := *t.chunks[chunk]
		t.chunks[chunk], t.shared[chunk] = &private, false
	}
	return t.At(position)
}

// Snapshot is an immutable view of a Table's rows, in position order, split into chunks.
type Snapshot[V any] [][]Row[V]

// Snapshot returns the current rows. It copies none of them; a later write copies the affected
// chunk.
func (t *Table[V]) Snapshot() Snapshot[V] {
	snapshot := make(Snapshot[V], 0, len(t.chunks))
	for chunk := 0; chunk*chunkRows < t.length; chunk++ {
		t.shared[chunk] = true
		snapshot = append(snapshot, t.chunks[chunk][:min(chunkRows, t.length-chunk*chunkRows)])
	}
	return snapshot
}
