package fsm

// The sweep visits every bucket approximately every 10 seconds, in one step per sweepStepMs of
// cluster time. It deletes full buckets and updates the others to the current epoch.
const (
	sweepStepMs    = 20
	stepsPerPass   = 500
	minRowsPerStep = 256
	// maxStepsPerEntry spreads the backlog after an outage over several entries.
	maxStepsPerEntry = 50
)

// Limits on assignmentHistory. They are reached only if changes arrive faster than the sweep
// compacts them; a change then runs a complete sweep pass synchronously.
const (
	maxPolicyEpochs = 64
	maxTierChanges  = 1 << 20
)

func (s *State) runSweepSteps(elapsedSteps int64) {
	steps := int(min(elapsedSteps, maxStepsPerEntry))
	if steps == 0 {
		return
	}
	rowsToVisit := func(rows int) int { return steps * max(minRowsPerStep, rows/stepsPerPass) }
	s.sweepBuckets(rowsToVisit(s.buckets.rows.Len()))
	s.sweepReservations(rowsToVisit(s.reservations.rows.Len()))
	s.assignments.cleanUpImport(steps, s.timestamp.ClusterMs)
}

// sweepBuckets visits up to maxRows rows, and stops at the end of a pass. It scans from the last
// row to the first, so appended rows, and the row that a deletion moves, are always in the visited
// range.
func (s *State) sweepBuckets(maxRows int) {
	buckets := &s.buckets
	if buckets.unsweptCount == 0 {
		buckets.unsweptCount, buckets.sweepEpoch = buckets.rows.Len(), s.assignments.epoch
	}
	var loaded loadedBucket
	attributesRows := buckets.unsweptCount > 0 && s.usesShares() &&
		isOverHalfFull(buckets.limitPool.rows, s.view.Policy.Tables.Buckets)
	for ; maxRows > 0 && buckets.unsweptCount > 0; maxRows-- {
		buckets.unsweptCount--
		row := buckets.rows.At(buckets.unsweptCount)
		if s.canSkipRow(&row.Value) && (!attributesRows || row.Value.flags.has(flagAttributed)) {
			continue
		}
		loaded.key, loaded.isStored, loaded.position = row.Key, true, buckets.unsweptCount
		outdated := s.loadStoredBucket(&loaded)
		loaded.state.Advance(&loaded.definition.limit, s.timestamp.ClusterMs)
		switch {
		case loaded.state.IsEvictable(&loaded.definition.limit, s.timestamp.ClusterMs) && !s.isPinned(&loaded):
			buckets.deleteBucket(&loaded)
		case outdated, loaded.isDefinitionChanged(), loaded.addedLogEntries() < 0, s.needsAttribution(&loaded):
			s.storeBucket(&loaded)
		}
	}
	if buckets.unsweptCount == 0 {
		s.assignments.compact(buckets.sweepEpoch)
	}
}

// isPinned reports whether a full bucket must keep its row. Neither a settlement's excess nor a
// hold can be rejected, so the rows that they need stay allocated within their owner's share.
func (s *State) isPinned(loaded *loadedBucket) bool {
	return s.usesShares() && (loaded.totals.openReservations > 0 || s.hasStoredHold(loaded))
}

// enforceHistoryLimits runs complete sweep passes until the history is within maxPolicyEpochs and
// maxTierChanges.
func (s *State) enforceHistoryLimits() {
	for len(s.assignments.policyEpochs) > maxPolicyEpochs || s.assignments.tierChangeCount > maxTierChanges {
		s.sweepBuckets(s.buckets.rows.Len())
	}
}

// canSkipRow is the sweep's fast path. It reports, from row alone, whether the bucket is up to date
// and not yet full.
func (s *State) canSkipRow(row *bucketRow) bool {
	if row.epoch != uint32(s.assignments.epoch) || row.flags.has(flagHasExtra|flagHasLog) {
		return false
	}
	definition, state := s.buckets.definitions.byNumber[row.flags.definitionNumber()], row.toState()
	if definition.per.IsRuleScope() {
		return false
	}
	// Advancing in place avoids the copy in IsEvictable for the common, non-full bucket.
	state.Advance(&definition.limit, s.timestamp.ClusterMs)
	return state.SpentMilli > 0 || !state.IsEvictable(&definition.limit, s.timestamp.ClusterMs)
}
