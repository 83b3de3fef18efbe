package fsm

import (
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// This file pairs the snapshot encoder and decoder of each row type.

func (row *entitlementRow) appendTo(buf []byte) []byte {
	return appendInts(append(binenc.AppendUint64(buf, row.tenantPrefix), row.receipt[:]...), int64(row.tier),
		int64(row.stagedTier))
}

func (t *entitlementTable) readRow(r *binenc.Reader) entitlementRow {
	row, lastID := entitlementRow{tenantPrefix: r.Uint64()}, int64(len(t.tiers)-1)
	r.ReadFull(row.receipt[:])
	if row.tier, row.stagedTier = tierID(r.IntInRange(0, lastID)), tierID(r.IntInRange(0, lastID)); r.Err() == nil {
		t.addTierUsage(&row, 1)
	}
	return row
}

func (c *nameChunk) appendTo(buf []byte) []byte { return binenc.AppendBytes(buf, c.bytes[:c.length]) }

func readNameChunk(r *binenc.Reader) (chunk nameChunk) {
	chunk.length = uint8(copy(chunk.bytes[:], r.Bytes()))
	return chunk
}

// appendHeader encodes every field except rows and names.
func (t *entitlementTable) appendHeader(buf []byte) []byte {
	buf = appendList(buf, t.tiers[1:], func(usage *tierUsage, buf []byte) []byte {
		return binenc.AppendBytes(buf, usage.name)
	})
	buf = appendInts(binenc.AppendBytes(buf, t.lastImport.id), int64(t.lastImport.phase), t.lastImport.updatedAtMs,
		int64(t.lastImport.pendingCleanupRows))
	return append(binenc.AppendUint(t.lastImport.appendTo(buf), t.lastImport.number), t.lastImport.receipt[:]...)
}

func (l *snapshotLoader) readEntitlementsHeader(r *binenc.Reader) {
	t := &l.assignments.entitlements
	t.tiers = append(t.tiers, readList(r, func(r *binenc.Reader) tierUsage { return tierUsage{name: r.Text()} })...)
	t.lastImport = bulkImport{
		id:                 r.Text(),
		phase:              importPhase(r.IntInRange(0, int64(importCommitted))),
		updatedAtMs:        r.IntInRange(0, maxTimeMs),
		pendingCleanupRows: readRowCount(r),
		epochStart:         l.readEpochStart(r),
		number:             r.Uint(),
	}
	r.ReadFull(t.lastImport.receipt[:])
}

func (e *extraState) appendTo(buf []byte) []byte {
	return appendInts(buf, e.overflow.Units, e.overflow.PeriodMs, e.windows.EndMs, e.windows.PreviousMilli,
		e.windows.PreviousEndMs)
}

func readExtraState(r *binenc.Reader) extraState {
	return extraState{
		bucket.Rate{Units: r.Int(), PeriodMs: r.Int()},
		bucket.Windows{EndMs: r.Int(), PreviousMilli: r.Int(), PreviousEndMs: r.Int()},
	}
}

func appendLog(log **bucket.Log, buf []byte) []byte {
	buf = binenc.AppendCount(buf, (*log).Len())
	var previousMs int64
	for entry := range (*log).Entries {
		buf, previousMs = appendInts(buf, entry.AtMs-previousMs, entry.Milli), entry.AtMs
	}
	return buf
}

func readLog(r *binenc.Reader) *bucket.Log {
	count := r.Count()
	r.Require(count > 0)
	return bucket.NewLog(func(yield func(bucket.LogEntry) bool) {
		var atMs int64
		for range count {
			if atMs += r.Int(); !yield(bucket.LogEntry{AtMs: atMs, Milli: r.Int()}) {
				return
			}
		}
	})
}

func (t *chargeTotals) appendTo(buf []byte) []byte {
	return appendInts(binenc.AppendUint(buf, t.serial), t.chargedMilli, t.refundedMilli)
}

func readChargeTotals(r *binenc.Reader) chargeTotals {
	return chargeTotals{serial: r.Uint(), chargedMilli: r.Int(), refundedMilli: r.Int()}
}

// appendTo encodes the row without its definition number.
func (row *bucketRow) appendTo(buf []byte) []byte {
	buf = appendKey(&row.tenant, append(buf, byte(row.flags&allFlags)))
	return appendInts(binenc.AppendUint(buf, uint64(row.epoch)), row.atMs, row.spentMilli, row.carry)
}

func readBucketRow(r *binenc.Reader) bucketRow {
	return bucketRow{
		flags: rowFlags(r.Byte()) & allFlags, tenant: readKey(r),
		epoch: uint32(r.Uint()), atMs: r.Int(), spentMilli: r.Int(), carry: r.Int(),
	}
}

func appendReservation(row *reservation, buf []byte) []byte {
	buf = binenc.AppendBool(appendInts(row.appendTo(buf), row.expiresAtMs, int64(row.chargeCount)), row.isSettled)
	return appendInts(binenc.AppendUint(buf, row.settlementRecordNumber), row.costUnits, row.settledAtMs,
		row.remainingMilli)
}

func readReservation(r *binenc.Reader) reservation {
	const maxChargeCount = 1 << 10
	row := reservation{
		Settlement:             readSettlement(r),
		expiresAtMs:            r.Int(),
		chargeCount:            int(r.IntInRange(0, maxChargeCount)),
		isSettled:              r.Bool(),
		settlementRecordNumber: r.Uint(),
		costUnits:              r.Int(),
		settledAtMs:            r.Int(),
		remainingMilli:         r.Int(),
	}
	r.Require(0 < row.ReservedUnits && row.ReservedUnits <= bucket.MaxUnits)
	return row
}

func (c *reservedCharge) appendTo(buf []byte) []byte {
	return appendInts(c.totals.appendTo(append(append(buf, c.bucketKey[:]...), c.limitName[:]...)), c.atMs,
		c.spentBeforeMilli)
}

func readReservedCharge(r *binenc.Reader) (reserved reservedCharge) {
	r.ReadFull(reserved.bucketKey[:])
	r.ReadFull(reserved.limitName[:])
	reserved.totals, reserved.atMs, reserved.spentBeforeMilli = readChargeTotals(r), r.Int(), r.Int()
	return reserved
}

func appendDebt(debt *bucket.Debt, buf []byte) []byte {
	return appendInts(buf, debt.Milli, debt.AtMs, debt.Rate.Units, debt.Rate.PeriodMs)
}

func readDebt(r *binenc.Reader) bucket.Debt {
	return bucket.Debt{Milli: r.Int(), AtMs: r.Int(), Rate: bucket.Rate{Units: r.Int(), PeriodMs: r.Int()}}
}

func (e epochStart) appendTo(buf []byte) []byte {
	return binenc.AppendInt(binenc.AppendUint(buf, e.epoch), e.atMs)
}

func (r *ruleState) appendTo(buf []byte) []byte {
	c := &r.control
	buf = binenc.AppendBytes(binenc.AppendBytes(buf, r.Text), r.Token)
	return appendInts(buf, r.ExpiresAtMs, r.changedAtMs, c.Reduction, c.StepSize, c.ConsecutiveSteps, c.EvaluatedAtMs,
		c.Pressure, c.HealthySinceMs, c.LastHealthyAtMs)
}

func appendTierChange(change *tierChange, buf []byte) []byte {
	return binenc.AppendBytes(change.appendTo(buf), change.previousTier)
}
