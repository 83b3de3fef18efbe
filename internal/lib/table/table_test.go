package table_test

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

func toMap(snapshot table.Snapshot[int]) map[table.Key]int {
	all := map[table.Key]int{}
	for _, rows := range snapshot {
		for _, row := range rows {
			all[row.Key] = row.Value
		}
	}
	return all
}

func TestTableMatchesMapAndSnapshotsAreImmutable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var live table.Table[int]
	expected := map[table.Key]int{}
	snapshot, expectedSnapshot := live.Snapshot(), maps.Clone(expected)
	for step := range 300_000 {
		var key table.Key
		binary.LittleEndian.PutUint32(key[:], random.Uint32N(20_000))
		// The table alternately grows and shrinks, so that the index resizes in both directions.
		if growing := step/75_000%2 == 0; growing == (random.IntN(20) > 0) {
			live.Put(&key, step)
			expected[key] = step
		} else {
			live.Delete(key)
			delete(expected, key)
		}
		binary.LittleEndian.PutUint32(key[:], random.Uint32N(20_000))
		value, present := expected[key]
		if actual := live.Get(&key); (actual != nil) != present || present && *actual != value ||
			live.Len() != len(expected) {
			t.Fatalf("step %d: the table and the map differ", step)
		}
		if step%20_000 == 0 {
			if !maps.Equal(toMap(snapshot), expectedSnapshot) {
				t.Fatalf("step %d: a snapshot changed", step)
			}
			snapshot, expectedSnapshot = live.Snapshot(), maps.Clone(expected)
		}
	}
}
