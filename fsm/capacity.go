package fsm

// findFullTable returns the name of a table in which caller has no capacity for an allowed request,
// or "". It cancels the observe-only charges that have no capacity, because they must not affect
// the verdict.
func (s *State) findFullTable(caller *callerIdentity, evaluation *chargeEvaluation, isReservation bool) string {
	capacities, pool, owner := &s.view.Policy.Tables, &s.buckets.limitPool, newRowOwner(caller)
	rows, logEntries := pool.rows+evaluation.newBuckets, pool.logEntries+evaluation.newLogEntries
	freeReservations := capacities.Reservations - s.reservations.rows.Len() - 1
	switch {
	case evaluation.newBuckets > 0 && !pool.rowShares.hasCapacity(owner, capacities.Buckets-rows, capacities.Buckets):
		return tableBuckets
	case evaluation.newLogEntries > 0 &&
		!pool.logShares.hasCapacity(owner, capacities.LogEntries-logEntries, capacities.LogEntries):
		return tableLogEntries
	case isReservation && !s.reservations.shares.hasCapacity(owner, freeReservations, capacities.Reservations):
		return tableReservations
	}
	for i := range s.charges {
		charge := &s.charges[i]
		if !charge.limit.Observe || !charge.verdict.Allowed || charge.limit.Per.IsRuleScope() {
			continue
		}
		if !charge.bucket.isStored {
			rows++
			freeRows := computeObservedCapacity(capacities.Buckets) - rows
			charge.verdict.Allowed = pool.rowShares.hasCapacity(owner, freeRows, capacities.Buckets)
		}
		if added := charge.bucket.addedLogEntries(); added > 0 {
			logEntries += added
			freeEntries := computeObservedCapacity(capacities.LogEntries) - logEntries
			charge.verdict.Allowed = charge.verdict.Allowed &&
				pool.logShares.hasCapacity(owner, freeEntries, capacities.LogEntries)
		}
		if !charge.verdict.Allowed {
			charge.cancel()
		}
	}
	switch {
	case len(s.ruleCharges) == 0:
		return ""
	case s.usesShares():
		return s.allocateCounters(caller, evaluation.binding.verdict.Allowed)
	default:
		return s.findFullRuleTableAtInitialLevel()
	}
}

// computeObservedCapacity returns the capacity available to observe-only limits and rules. The last
// 10% of a table is reserved for enforced ones.
func computeObservedCapacity(capacity int) int { return capacity * 9 / 10 }

// findFullRuleTableAtInitialLevel implements the level 1 capacity check: a rule may add rows only
// while it uses fewer than are free, regardless of the caller.
func (s *State) findFullRuleTableAtInitialLevel() string {
	pool, capacities := &s.buckets.rulePool, &s.view.Policy.Tables
	total := pool.poolUsage
	for i := range s.ruleCharges {
		charge := &s.charges[s.ruleCharges[i].counterIndex]
		canGrow := func(added, ruleCount, totalCount, capacity int) bool {
			return ruleCount+added <= capacity-totalCount &&
				(!charge.limit.Observe || totalCount+added <= computeObservedCapacity(capacity))
		}
		var fullTable string
		usage := pool.byRule[charge.limit.Name]
		switch added := charge.bucket.addedLogEntries(); {
		case !charge.verdict.Allowed:
		case !charge.bucket.isStored && !canGrow(1, usage.rows, total.rows, capacities.RuleCounters):
			fullTable = tableRuleCounters
		case added > 0 && !canGrow(added, usage.logEntries, total.logEntries, capacities.LogEntries):
			fullTable = tableLogEntries
		default:
			if total.logEntries += added; !charge.bucket.isStored {
				total.rows++
			}
		}
		if fullTable != "" && !charge.limit.Observe {
			return fullTable
		}
		s.ruleCharges[i].isUncounted = fullTable != ""
	}
	return ""
}
