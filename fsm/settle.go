package fsm

import (
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// settleReservation settles a reservation at its actual cost, or replays its earlier settlement.
func (s *State) settleReservation(request *Request) Result {
	key, nowMs := request.key(), s.timestamp.ClusterMs
	stored := s.reservations.rows.Get(&key)
	switch {
	case stored == nil || nowMs > stored.expiresAtMs:
		return s.newResult(NotReserved)
	case stored.isSettled && stored.costUnits != request.CostUnits:
		return s.newResult(IDReused)
	}
	row, caller, decision := *stored, request.callerIdentity(), &s.record.Decision
	resolved := s.assignments.resolveLimits(&caller)
	base := findLimit(resolved.limits, baseDigest.key())
	if row.isSettled {
		decision.markReplay(row.settlementRecordNumber)
	} else {
		row.RefundedMilli = s.settleReservedCharges(&key, &row, &caller, resolved.limits, request.CostUnits)
		s.deleteReservedCharges(&key, row.chargeCount)
		row.isSettled, row.chargeCount, row.expiresAtMs = true, 0, nowMs+s.view.Policy.IdempotencyWindowMs
		row.settlementRecordNumber, row.costUnits, row.settledAtMs = s.recordCount, request.CostUnits, nowMs
		row.remainingMilli = s.computeBalance(request, &caller, base).RemainingMilli
		s.reservations.rows.Put(&key, row)
		decision.markOriginal(&resolved.entitlementReceipt)
		decision.BaseRemainingMilli = row.remainingMilli
	}
	decision.Settlement = row.Settlement
	decision.Verdict = Verdict{
		Allowed:        true,
		DecidedAtMs:    row.settledAtMs,
		RemainingMilli: row.remainingMilli,
		Label:          base.label,
	}
	result := s.emitDecision(0)
	result.Status, result.Allowed, result.payload = Settled, false, string(row.appendTo(nil))
	return result
}

// Settlement decodes the payload of a Settled result.
func (r *Result) Settlement() Settlement {
	reader := binenc.NewReader([]byte(r.payload))
	return readSettlement(&reader)
}

// settleReservedCharges applies the difference between costUnits and the reserved cost to each
// bucket that the reservation charged, and returns the refund to the base limit. An excess
// represents completed work, so it is charged even if the balance does not cover it.
func (s *State) settleReservedCharges(
	key *table.Key,
	row *reservation,
	caller *callerIdentity,
	limits []*compiledLimit,
	costUnits int64,
) (baseRefundMilli int64) {
	nowMs, excessUnits := s.timestamp.ClusterMs, costUnits-row.ReservedUnits
	for i := 0; i < row.chargeCount && excessUnits != 0; i++ {
		reserved := getOrZero(&s.reservations.charges, derivePartKey(key, i), true)
		loaded := loadedBucket{key: reserved.bucketKey}
		if loaded.position, loaded.isStored = s.buckets.rows.Find(&loaded.key); loaded.isStored {
			s.loadStoredBucket(&loaded)
		} else if limit := s.findLimitOrRule(limits, &reserved.limitName); limit != nil && excessUnits > 0 {
			s.loadBucket(&loaded, reserved.bucketKey, caller, limit.definition)
		} else {
			continue
		}
		loaded.state.Advance(&loaded.definition.limit, nowMs)
		spentMilli := loaded.state.SpentMilli
		if excessUnits > 0 {
			if loaded.state.Log != nil && !s.canLengthenLog(&loaded, caller) {
				loaded.state.PostponeNewestLogEntry(&loaded.definition.limit, nowMs)
			}
			loaded.state.Charge(&loaded.definition.limit, nowMs, excessUnits)
			loaded.totals.addCharge(loaded.state.SpentMilli - spentMilli)
		} else {
			refundableMilli := reserved.computeRefundableMilli(&loaded.totals, spentMilli)
			refundMilli := min(-excessUnits*bucket.MilliPerUnit, refundableMilli)
			loaded.state.Refund(&loaded.definition.limit, nowMs, reserved.atMs, refundMilli)
			loaded.totals.refundedMilli += spentMilli - loaded.state.SpentMilli
			if reserved.limitName == *baseDigest.key() {
				baseRefundMilli = spentMilli - loaded.state.SpentMilli
			}
		}
		s.storeBucket(&loaded)
	}
	return baseRefundMilli
}

// canLengthenLog reports whether caller has capacity for another entry in the sliding log of
// loaded.
func (s *State) canLengthenLog(loaded *loadedBucket, caller *callerIdentity) bool {
	if loaded.flags.has(flagOverflow) {
		return loaded.state.Log.Len() < maxOverflowLogEntries
	}
	pool, capacity := s.buckets.selectPool(loaded.definition, loaded.flags), s.view.Policy.Tables.LogEntries
	return !s.usesShares() || pool.logShares.hasCapacity(newRowOwner(caller), capacity-pool.logEntries-1, capacity)
}

func (s *State) findLimitOrRule(limits []*compiledLimit, name *table.Key) *compiledLimit {
	if limit := findLimit(limits, name); limit != nil {
		return limit
	}
	return findLimit(s.rules.listCounters(), name)
}

func findLimit(limits []*compiledLimit, name *table.Key) *compiledLimit {
	if i := slices.IndexFunc(limits, func(l *compiledLimit) bool { return *l.nameDigest.key() == *name }); i >= 0 {
		return limits[i]
	}
	return nil
}
