package fsm

import (
	"github.com/tidwall/btree"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// adminTables holds the tables that only changes modify. They are empty at InitialLevel.
type adminTables struct {
	results     idempotencyTable
	revocations revocationLog
	tombstones  tombstoneSet
}

func newAdminTables() adminTables {
	return adminTables{
		results:     newIdempotencyTable(),
		revocations: revocationLog{revisionByKey: map[table.Key]uint64{}},
		tombstones:  tombstoneSet{set: map[table.Key]struct{}{}},
	}
}

// adminSnapshot is an immutable view of adminTables that shares their memory.
type adminSnapshot struct {
	results       *btree.BTreeG[*storedResult]
	revocations   []revocation
	trailingCount uint64
	tombstones    []table.Key
}

func (t *adminTables) takeSnapshot() adminSnapshot {
	return adminSnapshot{
		results: t.results.byExpiry.Copy(), tombstones: t.tombstones.queue,
		revocations: t.revocations.entries, trailingCount: t.revocations.trailingCount,
	}
}

func (s *adminSnapshot) writeFrames(w *frameWriter) {
	writeChunks(w, frameChangeResults, s.results.Items(), func(result **storedResult, buf []byte) []byte {
		return (*result).appendTo(buf)
	})
	if s.trailingCount > 0 {
		w.writeFrame(frameKeyRemovalCount, func(buf []byte) []byte { return binenc.AppendUint(buf, s.trailingCount) })
	}
	writeChunks(w, frameRevocations, s.revocations, func(entry *revocation, buf []byte) []byte {
		return binenc.AppendInt(binenc.AppendUint(append(buf, entry.keyID[:]...), entry.revision), entry.atMs)
	})
	writeChunks(w, frameKeyTombstones, s.tombstones, appendKey)
}

func (t *adminTables) readFrame(kind frameKind, r *binenc.Reader) {
	for r.More() {
		switch kind {
		case frameChangeResults:
			t.results.readResult(r)
		case frameKeyRemovalCount:
			t.revocations.trailingCount = r.Uint()
		case frameRevocations:
			t.revocations.insert(revocation{readKey(r), r.Uint(), r.IntInRange(0, maxTimeMs)})
		default:
			t.tombstones.insert(readKey(r))
		}
	}
}
