package fsm

import (
	"testing"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

func TestIdempotencyTableEvictsFromLargestToken(t *testing.T) {
	results := newIdempotencyTable()
	for i, tokenName := range []string{"alice", "bob", "bob", "bob", "carol"} {
		results.insert(&storedResult{key: table.Key{byte(i)}, tokenName: tokenName, expiresAtMs: int64(1 + i)})
	}
	results.evictDownTo(3)
	for i, expected := range []bool{true, false, false, true, true} {
		if actual := results.byKey[table.Key{byte(i)}] != nil; actual != expected {
			t.Errorf("result %d is stored: %v, expected %v", i, actual, expected)
		}
	}
}

func TestTombstoneSetEvictsOldestAtCapacity(t *testing.T) {
	oldest, newest := ComputeDigest("oldest"), ComputeDigest("newest")
	stored := newAdminTables().tombstones
	stored.insert(*oldest.key())
	stored.queue = append(stored.queue, make([]table.Key, MaxKeyTombstones-1)...)
	stored.insert(*newest.key())
	if len(stored.queue) != MaxKeyTombstones || stored.contains(&oldest) || !stored.contains(&newest) {
		t.Errorf("%d tombstones, with the oldest: %v", len(stored.queue), stored.contains(&oldest))
	}
}
