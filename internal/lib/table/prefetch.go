package table

// A lookup in a large table is dominated by cache misses. Go exposes no prefetch instruction, but
// the CPU overlaps independent loads in a tight loop. The functions in this file return the loaded
// values and are not inlined only to prevent the compiler from eliminating the loads.

// Prefetch loads the home slots of hashes into the CPU cache.
//
//go:noinline
func (x *Index) Prefetch(hashes []Hash) (loaded uint32) {
	const slotsPerLine = 8
	for _, hash := range hashes {
		if s := &x.shards[hash.shard()]; len(s.slots) > 0 {
			home := s.homeSlot(hash.tag())
			loaded += s.slots[home].tag + s.slots[min(home+slotsPerLine, len(s.slots)-1)].tag
		}
	}
	return loaded
}

// Prefetch loads the rows that hashes probably refer to into the CPU cache. It uses scratch as a
// buffer and returns it for reuse.
func (t *Table[V]) Prefetch(hashes []Hash, scratch []uint32) []uint32 {
	if t.length < chunkRows {
		return scratch
	}
	t.index.Prefetch(hashes)
	scratch = scratch[:0]
	for _, hash := range hashes {
		if position, ok := t.index.Find(hash, func(uint32) bool { return true }); ok {
			scratch = append(scratch, position)
		}
	}
	t.prefetchRows(scratch)
	return scratch
}

//go:noinline
func (t *Table[V]) prefetchRows(positions []uint32) (loaded byte) {
	for _, position := range positions {
		// Loading the next row's key also loads the end of this row.
		loaded += t.At(int(position)).Key[0] + t.At(min(int(position)+1, t.length-1)).Key[0]
	}
	return loaded
}
