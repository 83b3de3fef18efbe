package binenc

import "strings"

// StringArena allocates short strings from shared blocks, to reduce the number of allocations. Each
// string keeps its entire block reachable. The zero StringArena is ready to use, and must not be
// copied.
type StringArena struct{ block strings.Builder }

// CopyString returns the contents of b as a string allocated in the arena.
func (a *StringArena) CopyString(b []byte) string {
	const blockBytes = 1024
	if blockCapacity := a.block.Cap(); blockCapacity-a.block.Len() < len(b) {
		a.block.Reset()
		a.block.Grow(max(len(b), min(4*blockCapacity, blockBytes)))
	}
	start := a.block.Len()
	a.block.Write(b)
	return a.block.String()[start:]
}
