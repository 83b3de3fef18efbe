package fsm

import (
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// The frames in this file extend the rows of earlier frames with fields that exist only from
// sharesLevel on. A snapshot at InitialLevel contains none of them.

func (o rowOwner) appendTo(buf []byte) []byte {
	return binenc.AppendUint(binenc.AppendUint(buf, o.tenant), o.principal)
}

func (o rowOwner) xor(other rowOwner) rowOwner {
	return rowOwner{o.tenant ^ other.tenant, o.principal ^ other.principal}
}

func readRowOwner(r *binenc.Reader) rowOwner { return rowOwner{r.Uint(), r.Uint()} }

func (s *Snapshot) writeReservedVerdicts(w *frameWriter) {
	hasVerdict := func(row table.Row[reservation]) bool { return row.Value.verdict.label != nil }
	for _, rows := range s.reservations {
		if !slices.ContainsFunc(rows, hasVerdict) {
			continue
		}
		w.writeFrame(frameReservedVerdicts, func(buf []byte) []byte {
			var labels []*Label
			for i := range rows {
				row := &rows[i].Value
				if row.verdict.label == nil {
					continue
				}
				// A label is written in full at its first use in the frame.
				labelCount := len(labels)
				labelIndex := internLabel(&labels, row.verdict.label)
				if buf = binenc.AppendCount(appendKey(&rows[i].Key, buf), labelIndex); labelIndex == labelCount {
					buf = row.verdict.label.Append(buf)
				}
				buf = binenc.AppendUint64(row.owner.appendTo(buf), row.verdict.fingerprint)
				buf = appendInts(buf, row.verdict.decidedAtMs, row.verdict.remainingMilli, row.verdict.delayMs,
					int64(row.verdict.fullInSeconds))
			}
			return buf
		})
	}
}

func (l *snapshotLoader) readReservedVerdicts(r *binenc.Reader) {
	var labels []*Label
	for r.More() {
		key, label := readKey(r), readInternedLabel(r, &labels)
		position, found := l.reservations.rows.Find(&key)
		if r.Require(found); r.Err() != nil {
			return
		}
		row := l.reservations.rows.MutableAt(position)
		r.Require(row.verdict.label == nil)
		row.owner = readRowOwner(r)
		row.verdict = reservedVerdict{
			label: label, fingerprint: r.Uint64(), decidedAtMs: r.IntInRange(0, maxTimeMs),
			remainingMilli: r.Int(), delayMs: r.Int(), fullInSeconds: uint32(r.Int()),
		}
		l.reservations.shares.addRows(row.owner, 1)
	}
}

func (s *Snapshot) writeRequestOwners(w *frameWriter) {
	for queueIndex := range s.queues {
		for segmentIndex := range s.queues[queueIndex].segments {
			segment := &s.queues[queueIndex].segments[segmentIndex]
			if segment.owners == nil {
				continue
			}
			w.writeFrame(frameRequestOwners, func(buf []byte) []byte {
				buf = binenc.AppendCount(append(buf, byte(queueIndex)), segmentIndex)
				// Each owner is XORed with the previous one. Adjacent rows often have the same owner, which then
				// encodes as two bytes.
				var previous rowOwner
				for row := range segment.ids {
					owner := segment.ownerAt(row)
					buf, previous = owner.xor(previous).appendTo(buf), owner
				}
				return buf
			})
		}
	}
}

func (l *snapshotLoader) readRequestOwners(r *binenc.Reader) {
	queueIndex, segmentIndex := r.Byte(), r.Uint()
	if r.Require(queueIndex < requestQueueCount); r.Err() != nil {
		return
	}
	queue := &l.requests.allQueues[queueIndex]
	r.Require(segmentIndex < uint64(len(queue.segments)) && queue.segments[segmentIndex].owners == nil)
	if r.Err() != nil {
		return
	}
	segment := &queue.segments[segmentIndex]
	segment.owners = &ownerColumns{}
	var owner rowOwner
	for row := range segment.ids {
		owner = owner.xor(readRowOwner(r))
		if segment.owners.appendOwner(owner); segmentIndex > 0 || row >= queue.expiredCount {
			l.requests.shares.addRows(owner, 1)
		}
	}
	if len(segment.ids) == segmentRows {
		segment.owners = segment.owners.pack()
	}
}

// countOpenReservations derives chargeTotals.openReservations. It must run after all reserved
// charges are loaded.
func (l *snapshotLoader) countOpenReservations() {
	for position := range l.reservations.charges.Len() {
		l.buckets.addOpenReservations(&l.reservations.charges.At(position).Value, 1)
	}
}
