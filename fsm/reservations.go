package fsm

import (
	"encoding/binary"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// reservationTable stores each reservation while it is open, and for one idempotency window after
// it is settled.
type reservationTable struct {
	// rows is keyed by Request.key, and charges by derivePartKey of that key.
	rows    table.Table[reservation]
	charges table.Table[reservedCharge]
	shares  shareTable
	// unsweptCount is the number of rows that remain in the current sweep pass.
	unsweptCount int
}

type reservation struct {
	Settlement
	// expiresAtMs is the last cluster time at which a settlement is accepted or replayed.
	expiresAtMs int64
	chargeCount int
	// owner and verdict are zero in a row that was created at InitialLevel.
	owner   rowOwner
	verdict reservedVerdict
	// The remaining fields describe the settlement, and are valid only if isSettled.
	isSettled                              bool
	settlementRecordNumber                 uint64
	costUnits, settledAtMs, remainingMilli int64
}

// reservedVerdict is the decision that opened a reservation. Retries replay it for the lifetime of
// the reservation, so the row in requestTable is needed only for the idempotency window.
type reservedVerdict struct {
	label                                *Label
	fingerprint                          uint64
	decidedAtMs, remainingMilli, delayMs int64
	fullInSeconds                        uint32
}

// findCachedDecision fills result with the decision that opened the reservation under key, and
// reports whether that decision can still be replayed.
func (t *reservationTable) findCachedDecision(key *table.Key, nowMs int64, result *cachedDecision) bool {
	row := t.rows.Get(key)
	if row == nil || row.verdict.label == nil ||
		nowMs > min(row.expiresAtMs, row.verdict.decidedAtMs+row.verdict.label.IdempotencyWindowMs) {
		return false
	}
	cached := &row.verdict
	verdict := Verdict{
		Allowed: true, DecidedAtMs: cached.decidedAtMs, RemainingMilli: cached.remainingMilli,
		DelayMs: cached.delayMs, Label: cached.label,
	}
	*result = cachedDecision{
		verdict: verdict, fingerprint: cached.fingerprint, number: row.Reservation, fullInSeconds: cached.fullInSeconds,
	}
	return true
}

// reservedCharge records what a reservation charged to one bucket.
type reservedCharge struct {
	bucketKey, limitName table.Key
	// totals and atMs are the bucket's values immediately after the charge. spentBeforeMilli is its
	// SpentMilli immediately before.
	totals                 chargeTotals
	atMs, spentBeforeMilli int64
}

// chargeTotals accumulates a bucket's charges and refunds, starting at its first reservation. The
// sums may wrap around, because only their differences are used.
type chargeTotals struct {
	// serial distinguishes the bucket from an earlier one with the same key that refilled and was
	// deleted. It is zero if the bucket does not track totals.
	serial                      uint64
	chargedMilli, refundedMilli int64
	// openReservations is the number of reservedCharge rows with this serial. It is derived and not
	// persisted.
	openReservations int
}

func (t *chargeTotals) isEnabled() bool { return t.serial != 0 }

func (t *chargeTotals) enable(recordNumber uint64) {
	if !t.isEnabled() {
		t.serial = recordNumber + 1
	}
}

func (t *chargeTotals) addCharge(milli int64) {
	if t.isEnabled() {
		t.chargedMilli += milli
	}
}

// computeRefundableMilli returns an upper limit on the refund: the part of the charge that the
// bucket has not released yet. That is spentMilli minus the net amount charged since. Refunds since
// the charge are attributed to earlier reservations, up to spentBeforeMilli; any remainder is
// attributed to later reservations, and reduces their net charge.
func (c *reservedCharge) computeRefundableMilli(current *chargeTotals, spentMilli int64) int64 {
	if current.serial != c.totals.serial {
		return 0
	}
	refundedToLater := max(0, current.refundedMilli-c.totals.refundedMilli-c.spentBeforeMilli)
	return spentMilli - (current.chargedMilli - c.totals.chargedMilli - refundedToLater)
}

// derivePartKey returns the key of the row with the given number in a multi-row value stored under
// key.
func derivePartKey(key *table.Key, number int) *table.Key {
	part := *key
	binary.LittleEndian.PutUint64(part[:], binary.LittleEndian.Uint64(part[:])+uint64(number))
	return &part
}

// openReservation stores a reservation for the charges in s.charges, which must have been
// committed.
func (s *State) openReservation(key *table.Key, caller *callerIdentity, costUnits int64, cached *cachedDecision) {
	reservations := &s.reservations
	if earlier := reservations.rows.Get(key); earlier != nil {
		s.releaseReservation(key, earlier)
	}
	row := reservation{
		Settlement:  Settlement{Reservation: s.recordCount, ReservedUnits: costUnits},
		expiresAtMs: s.timestamp.ClusterMs + s.view.Policy.ReservationWindowMs,
	}
	if verdict := &cached.verdict; s.usesShares() {
		row.verdict = reservedVerdict{
			label: verdict.Label, fingerprint: cached.fingerprint, decidedAtMs: verdict.DecidedAtMs,
			remainingMilli: verdict.RemainingMilli, delayMs: verdict.DelayMs, fullInSeconds: cached.fullInSeconds,
		}
		// Reservations are always attributed: they are long-lived, and the sweep cannot attribute them later.
		row.owner = newRowOwner(caller)
		reservations.shares.addRows(row.owner, 1)
	}
	for i := range s.charges {
		if charge := &s.charges[i]; charge.needsSettlement() {
			reservations.charges.Put(derivePartKey(key, row.chargeCount), reservedCharge{
				bucketKey:        charge.bucket.key,
				limitName:        *charge.limit.nameDigest.key(),
				totals:           charge.bucket.totals,
				atMs:             charge.bucket.state.AtMs,
				spentBeforeMilli: charge.bucket.state.SpentMilli - charge.costMilli(),
			})
			row.chargeCount++
		}
	}
	reservations.rows.Put(key, row)
}

// releaseReservation deletes the reservation's charges and releases its share. It does not delete
// the row.
func (s *State) releaseReservation(key *table.Key, row *reservation) {
	s.deleteReservedCharges(key, row.chargeCount)
	s.reservations.shares.addRows(row.owner, -1)
}

func (s *State) deleteReservedCharges(key *table.Key, count int) {
	for i := range count {
		chargeKey := derivePartKey(key, i)
		if reserved := s.reservations.charges.Get(chargeKey); reserved != nil {
			s.buckets.addOpenReservations(reserved, -1)
			s.reservations.charges.Delete(*chargeKey)
		}
	}
}

// addOpenReservations adds delta to the open reservation count of the bucket that reserved refers
// to, if that bucket still exists.
func (b *bucketTable) addOpenReservations(reserved *reservedCharge, delta int) {
	position, found := b.totals.Find(&reserved.bucketKey)
	if found && b.totals.At(position).Value.serial == reserved.totals.serial {
		b.totals.MutableAt(position).openReservations += delta
	}
}

// sweepReservations visits up to maxRows rows, from the last to the first, and deletes the expired
// ones.
func (s *State) sweepReservations(maxRows int) {
	reservations, nowMs := &s.reservations, s.timestamp.ClusterMs
	if reservations.unsweptCount == 0 {
		reservations.unsweptCount = reservations.rows.Len()
	}
	for ; maxRows > 0 && reservations.unsweptCount > 0; maxRows-- {
		reservations.unsweptCount--
		if row := reservations.rows.At(reservations.unsweptCount); nowMs > row.Value.expiresAtMs {
			s.releaseReservation(&row.Key, &row.Value)
			reservations.rows.Delete(row.Key)
		}
	}
}
