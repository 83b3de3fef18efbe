package table

import (
	"hash/maphash"
	"slices"
)

// Key identifies a row. It is derived from the first 128 bits of SHA-256 digests.
type Key [16]byte

// Hash is the hash of a Key. It selects the shard and the slot in an Index.
type Hash uint64

// seed is random because clients influence keys and could otherwise force long probe sequences.
var seed = maphash.MakeSeed()

// HashKey returns the hash of key. The result is valid for every Index in this process only.
func HashKey(key *Key) Hash { return Hash(maphash.Bytes(seed, key[:])) }

const (
	shardBits = 8
	minSlots  = 8
	// A shard with fewer than largeSlots slots doubles when it grows, which keeps probe sequences
	// short. A larger shard grows by 25%, which keeps its load factor high.
	largeSlots = 2048
)

func (hash Hash) shard() int { return int(hash >> (64 - shardBits)) }

// tag returns the bits of the hash that a slot stores. It is never zero, because zero marks an
// empty slot.
func (hash Hash) tag() uint32 { return uint32(hash) | 1 }

// Index maps hashes to the positions of rows that are stored elsewhere. A large Index uses 10 to
// 12.5 bytes per row while it grows; a Go map that stored the keys would use 24 to 48.
type Index struct {
	shards [1 << shardBits]shard
}

// shard is an open-addressed table with linear probing.
type shard struct {
	slots     []slot
	usedCount int
}

type slot struct{ tag, position uint32 }

// Find returns the first position stored under hash for which matches returns true.
func (x *Index) Find(hash Hash, matches func(position uint32) bool) (uint32, bool) {
	s := &x.shards[hash.shard()]
	if i, ok := s.findSlot(hash.tag(), matches); ok {
		return s.slots[i].position, true
	}
	return 0, false
}

// Add stores position under hash.
func (x *Index) Add(hash Hash, position uint32) {
	s := &x.shards[hash.shard()]
	switch slots := len(s.slots); {
	case s.usedCount*5 < slots*4:
	case slots < largeSlots:
		s.resize(max(minSlots, 2*slots))
	default:
		s.resize(slots + slots/4)
	}
	s.insertSlot(slot{hash.tag(), position})
	s.usedCount++
}

// Move updates the position of the row stored under hash. It panics if from is not present.
func (x *Index) Move(hash Hash, from, to uint32) {
	s := &x.shards[hash.shard()]
	s.slots[s.mustFindSlot(hash.tag(), from)].position = to
}

// Remove deletes position, which is stored under hash. It panics if position is not present.
func (x *Index) Remove(hash Hash, position uint32) {
	s := &x.shards[hash.shard()]
	hole := s.mustFindSlot(hash.tag(), position)
	// Backward-shift deletion: later slots of the probe sequence move into the hole, so no tombstones
	// accumulate.
	for i := s.nextSlot(hole); s.slots[i].tag != 0; i = s.nextSlot(i) {
		// The unsigned differences wrap around, so they compare like distances on a circular array.
		if uint(i-s.homeSlot(s.slots[i].tag)) >= uint(i-hole) {
			s.slots[hole], hole = s.slots[i], i
		}
	}
	s.slots[hole] = slot{}
	s.usedCount--
	if len(s.slots) > minSlots && s.usedCount*10 < len(s.slots)*3 {
		s.resize(len(s.slots) / 2)
	}
}

// homeSlot returns the index at which the probe sequence for tag starts.
func (s *shard) homeSlot(tag uint32) int { return int(uint64(tag) * uint64(len(s.slots)) >> 32) }

func (s *shard) nextSlot(i int) int {
	if i++; i == len(s.slots) {
		return 0
	}
	return i
}

func (s *shard) findSlot(tag uint32, matches func(position uint32) bool) (int, bool) {
	if s.usedCount == 0 {
		return 0, false
	}
	for i := s.homeSlot(tag); s.slots[i].tag != 0; i = s.nextSlot(i) {
		if s.slots[i].tag == tag && matches(s.slots[i].position) {
			return i, true
		}
	}
	return 0, false
}

func (s *shard) mustFindSlot(tag, position uint32) int {
	i := s.homeSlot(tag)
	for ; s.slots[i] != (slot{tag, position}); i = s.nextSlot(i) {
		if s.slots[i].tag == 0 {
			panic("table: index has no slot for the row position")
		}
	}
	return i
}

func (s *shard) insertSlot(entry slot) {
	i := s.homeSlot(entry.tag)
	for s.slots[i].tag != 0 {
		i = s.nextSlot(i)
	}
	s.slots[i] = entry
}

// resize rehashes the shard into at least that many slots. It also uses the extra capacity that
// results from the allocator's size classes.
func (s *shard) resize(slots int) {
	old := s.slots
	s.slots = slices.Grow([]slot(nil), slots)
	s.slots = s.slots[:cap(s.slots)]
	for _, entry := range old {
		if entry.tag != 0 {
			s.insertSlot(entry)
		}
	}
}
