package fsm

import (
	"io"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// frameKind is the first byte of a snapshot frame. The values are persisted and are never reused.
type frameKind byte

// The frame kinds. A new kind takes an unused value and a position in frameOrder.
const (
	frameHeader          frameKind = 1
	framePolicyEpoch     frameKind = 2
	frameRules           frameKind = 3
	frameEntitlements    frameKind = 4
	frameNames           frameKind = 5
	frameTierChanges     frameKind = 6
	frameAPIKey          frameKind = 7
	frameLimitDefinition frameKind = 8
	frameScopes          frameKind = 9
	frameExtras          frameKind = 10
	frameLogs            frameKind = 11
	frameChargeTotals    frameKind = 12
	frameBuckets         frameKind = 13
	frameReservations    frameKind = 14
	frameReservedCharges frameKind = 15
	frameRequests        frameKind = 16
	frameEnd             frameKind = 17

	// These are written only at level 2 or higher.
	frameChangeResults    frameKind = 18
	frameKeyRemovalCount  frameKind = 19
	frameRevocations      frameKind = 20
	frameKeyTombstones    frameKind = 21
	frameDebts            frameKind = 22
	frameReservedVerdicts frameKind = 24
	frameRequestOwners    frameKind = 25
	frameRecordSecret     frameKind = 30
	framePrunableCount    frameKind = 39
)

// frameOrder is the order of frames in a snapshot: each frame follows the frames that it refers to.
var frameOrder = []frameKind{
	frameHeader, frameRecordSecret, framePrunableCount,
	framePolicyEpoch,
	frameRules,
	frameEntitlements, frameNames, frameTierChanges,
	frameAPIKey, frameChangeResults, frameKeyRemovalCount, frameRevocations, frameKeyTombstones,
	frameLimitDefinition, frameScopes, frameExtras, frameLogs, frameChargeTotals, frameDebts, frameBuckets,
	frameReservations, frameReservedVerdicts, frameReservedCharges,
	frameRequests, frameRequestOwners,
	frameEnd,
}

// frameWriter writes frames. After the first error, it ignores further calls.
type frameWriter struct {
	out     io.Writer
	scratch []byte
	err     error
}

func (w *frameWriter) writeFrame(kind frameKind, appendPayload func([]byte) []byte) {
	if w.err == nil {
		w.scratch, w.err = binenc.WriteFrame(w.out, w.scratch, func(buf []byte) []byte {
			return appendPayload(append(buf, byte(kind)))
		})
	}
}

func writeTable[V any](
	w *frameWriter,
	kind frameKind,
	snapshot table.Snapshot[V],
	appendValue func(*V, []byte) []byte,
) {
	for _, rows := range snapshot {
		w.writeFrame(kind, func(buf []byte) []byte {
			for i := range rows {
				buf = appendValue(&rows[i].Value, append(buf, rows[i].Key[:]...))
			}
			return buf
		})
	}
}

func writeChunks[T any](w *frameWriter, kind frameKind, rows []T, appendRow func(*T, []byte) []byte) {
	const rowsPerFrame = 1024
	for chunk := range slices.Chunk(rows, rowsPerFrame) {
		w.writeFrame(kind, func(buf []byte) []byte {
			for i := range chunk {
				buf = appendRow(&chunk[i], buf)
			}
			return buf
		})
	}
}

func readTable[V any](r *binenc.Reader, t *table.Table[V], readValue func(*binenc.Reader) V) {
	for r.More() {
		key := readKey(r)
		t.Put(&key, readValue(r))
	}
}
