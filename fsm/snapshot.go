package fsm

import (
	"bytes"
	"crypto/sha256"
	"io"
	"maps"
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// Snapshot is an immutable point-in-time view of a State. Creating one copies no table, and it can
// be saved while the State continues to apply entries.
type Snapshot struct {
	header          []byte
	recordSecret    RecordSecret
	prunableCount   uint64
	policyEpochs    []policyEpoch
	rules           []ruleState
	entitlements    table.Snapshot[entitlementRow]
	names           table.Snapshot[nameChunk]
	tierChanges     map[table.Key][]tierChange
	keys            KeySet
	admin           adminSnapshot
	definitions     []*definitionEntry
	scopes          table.Snapshot[table.Key]
	extras          table.Snapshot[extraState]
	logs            table.Snapshot[*bucket.Log]
	totals          table.Snapshot[chargeTotals]
	debts           table.Snapshot[bucket.Debt]
	buckets         table.Snapshot[bucketRow]
	reservations    table.Snapshot[reservation]
	reservedCharges table.Snapshot[reservedCharge]
	queues          []queueSnapshot
}

// Snapshot returns a view of the current state.
func (s *State) Snapshot() *Snapshot {
	snapshot := &Snapshot{
		header:          s.appendHeader(nil),
		recordSecret:    s.blinder.secret,
		prunableCount:   s.prunableCount,
		policyEpochs:    s.assignments.policyEpochs,
		rules:           s.rules.states,
		entitlements:    s.assignments.entitlements.rows.Snapshot(),
		names:           s.assignments.entitlements.names.Snapshot(),
		tierChanges:     maps.Clone(s.assignments.tierChanges),
		keys:            s.view.Keys,
		admin:           s.admin.takeSnapshot(),
		definitions:     s.buckets.definitions.listSorted(),
		scopes:          s.buckets.scopes.Snapshot(),
		extras:          s.buckets.extras.Snapshot(),
		logs:            s.buckets.logs.Snapshot(),
		totals:          s.buckets.totals.Snapshot(),
		debts:           s.buckets.debts.Snapshot(),
		buckets:         s.buckets.rows.Snapshot(),
		reservations:    s.reservations.rows.Snapshot(),
		reservedCharges: s.reservations.charges.Snapshot(),
	}
	for i := range s.requests.allQueues {
		snapshot.queues = append(snapshot.queues, s.requests.allQueues[i].takeSnapshot())
	}
	return snapshot
}

func (s *State) appendHeader(buf []byte) []byte {
	version := byte(SnapshotVersion)
	if s.view.Level == InitialLevel {
		version = 1 // A member that supports only level 1 may receive this snapshot.
	}
	buf = s.timestamp.appendTo(append(buf, version))
	for _, n := range [...]uint64{
		s.view.Revision, s.minValidRevision, s.recordCount, s.historyDigest,
		s.assignments.epoch, s.assignments.compactedEpoch, s.buckets.sweepEpoch, s.view.Level, s.view.KeyGeneration,
	} {
		buf = binenc.AppendUint(buf, n)
	}
	buf = appendCalendar(appendInts(buf, int64(s.buckets.unsweptCount), int64(s.reservations.unsweptCount)), s.calendar)
	buf = s.assignments.entitlements.appendHeader(buf)
	buf = appendList(appendPolicyKeys(buf, s.view.PolicyKeys), s.view.Tokens.All, (*Token).appendTo)
	return appendList(buf, s.appliedChanges, (*appliedChange).appendTo)
}

// Digest returns the SHA-256 digest of the output of Save. Equal states have equal digests.
func (s *Snapshot) Digest() Digest {
	hash := sha256.New()
	_ = s.Save(hash) // A hash never fails to write.
	return Digest(hash.Sum(nil))
}

// Save encodes the snapshot to out, with one Write call per frame. out should be buffered.
func (s *Snapshot) Save(out io.Writer) error {
	w := &frameWriter{out: out}
	w.writeFrame(frameHeader, func(buf []byte) []byte { return append(buf, s.header...) })
	if s.recordSecret != (RecordSecret{}) {
		w.writeFrame(frameRecordSecret, func(buf []byte) []byte { return append(buf, s.recordSecret[:]...) })
	}
	if s.prunableCount > 0 {
		w.writeFrame(framePrunableCount, func(buf []byte) []byte { return binenc.AppendUint(buf, s.prunableCount) })
	}
	for _, epoch := range s.policyEpochs {
		w.writeFrame(framePolicyEpoch, func(buf []byte) []byte {
			buf = appendPolicyKeys(appendCalendar(epoch.appendTo(buf), epoch.compiled.calendar), epoch.signingKeys)
			buf = append(binenc.AppendBytes(buf, epoch.compiled.signed.Envelope), epoch.compiled.ref.Receipt[:]...)
			return appendZoneTables(buf, epoch.compiled.signed.ZoneTables)
		})
	}
	if len(s.rules) > 0 {
		w.writeFrame(frameRules, func(buf []byte) []byte {
			return appendRestrictionZones(appendList(buf, s.rules, (*ruleState).appendTo), s.rules)
		})
	}
	writeTable(w, frameEntitlements, s.entitlements, (*entitlementRow).appendTo)
	writeTable(w, frameNames, s.names, (*nameChunk).appendTo)
	compareKeys := func(a, b table.Key) int { return bytes.Compare(a[:], b[:]) }
	for _, subject := range slices.SortedFunc(maps.Keys(s.tierChanges), compareKeys) {
		w.writeFrame(frameTierChanges, func(buf []byte) []byte {
			return appendList(append(buf, subject[:]...), s.tierChanges[subject], appendTierChange)
		})
	}
	for key := range s.keys.AscendFrom("") {
		w.writeFrame(frameAPIKey, key.appendTo)
	}
	s.admin.writeFrames(w)
	// A definitionNumber is local to a node, so rows refer to a definition by the index of its frame.
	indexByNumber := make(map[definitionNumber]int, len(s.definitions))
	for index, entry := range s.definitions {
		indexByNumber[entry.number] = index
		w.writeFrame(frameLimitDefinition, entry.appendTo)
	}
	writeTable(w, frameScopes, s.scopes, appendKey)
	writeTable(w, frameExtras, s.extras, (*extraState).appendTo)
	writeTable(w, frameLogs, s.logs, appendLog)
	writeTable(w, frameChargeTotals, s.totals, (*chargeTotals).appendTo)
	writeTable(w, frameDebts, s.debts, appendDebt)
	writeTable(w, frameBuckets, s.buckets, func(row *bucketRow, buf []byte) []byte {
		return row.appendTo(binenc.AppendCount(buf, indexByNumber[row.flags.definitionNumber()]))
	})
	writeTable(w, frameReservations, s.reservations, appendReservation)
	s.writeReservedVerdicts(w)
	writeTable(w, frameReservedCharges, s.reservedCharges, (*reservedCharge).appendTo)
	for i := range s.queues {
		s.queues[i].writeFrames(w, byte(i))
	}
	s.writeRequestOwners(w)
	w.writeFrame(frameEnd, func(buf []byte) []byte { return buf })
	return w.err
}

// writeFrames writes one frame per segment. The first frame includes the expired rows, so that a
// restored queue has the same segment boundaries.
func (q *queueSnapshot) writeFrames(w *frameWriter, queue byte) {
	expiredCount := q.expiredCount
	for _, segment := range q.segments {
		w.writeFrame(frameRequests, func(buf []byte) []byte {
			buf = binenc.AppendCount(append(buf, queue), expiredCount)
			buf = appendList(buf, segment.labels, func(l **Label, buf []byte) []byte { return (*l).Append(buf) })
			buf = binenc.AppendCount(buf, len(segment.ids))
			var previousNumber, previousMs int64
			for row := range segment.ids {
				columns := &segment.columns
				number, decidedAtMs := columns[columnNumber].At(row), columns[columnDecidedAtMs].At(row)
				buf = binenc.AppendUint64(append(buf, segment.ids[row].key[:]...), segment.ids[row].fingerprint)
				buf = binenc.AppendUint(buf, uint64(number-previousNumber))
				buf = appendInts(buf, decidedAtMs-previousMs, columns[columnRemainingMilli].At(row),
					columns[columnWaitMs].At(row), columns[columnFullInSeconds].At(row))
				buf = binenc.AppendUint(buf, uint64(columns[columnLabel].At(row)))
				previousNumber, previousMs = number, decidedAtMs
			}
			return buf
		})
		expiredCount = 0
	}
}
