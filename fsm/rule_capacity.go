package fsm

import (
	"encoding/binary"

	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Overflow counters. All anonymous callers of a tenant are one rowOwner, so rejecting that owner
// when requests arrive with many distinct keys would block every new login. Instead, an anonymous key
// that cannot get an exact counter (one of its own) is hashed to an overflow counter. Colliding keys
// share one allowance, so no key is admitted beyond its limit, and no counter is evicted.
//
// A hold, below, is the row that records the period for which a blocking rule denies a key.
const (
	// overflowCountersPerRule is the size of the hash space of one rule and tenant.
	overflowCountersPerRule = 1 << 18
	// maxOverflowCounters is the maximum number of overflow counters and holds across all rules and
	// tenants.
	maxOverflowCounters = 1 << 20
	// maxOverflowLogEntries is the maximum length of an overflow counter's sliding log.
	maxOverflowLogEntries = 8
)

// deriveOverflowKey maps ruleKey to one of tenant's overflow keys.
func deriveOverflowKey(tenant, ruleKey *table.Key) table.Key {
	var index table.Key
	binary.LittleEndian.PutUint64(index[:], binary.LittleEndian.Uint64(ruleKey[:])%overflowCountersPerRule)
	return combineKeys(tenant, &index)
}

// loadOverflowBucket loads the overflow counter or hold for ruleKey into charge. It stores ruleKey
// in the bucket's scope, which anonymous callers do not otherwise use.
func (s *State) loadOverflowBucket(charge *pendingCharge, caller *callerIdentity, ruleKey *table.Key) {
	overflowKey := deriveOverflowKey(&caller.tenant, ruleKey)
	s.loadBucket(&charge.bucket, charge.limit.deriveKey(&overflowKey), caller, charge.limit.definition)
	charge.bucket.caller = callerIdentity{tenant: caller.tenant, scope: *ruleKey, isAnonymous: true}
	charge.bucket.flags |= flagOverflow
}

// redirectToOverflow switches the rule's charges to the key's overflow counter, if that exists and
// the key has no exact state. An authenticated caller is redirected only if its key was the last
// one charged to that counter, so collisions among anonymous callers never deny it.
func (s *State) redirectToOverflow(rule *ruleCharge, caller *callerIdentity) {
	charges := s.charges[rule.counterIndex:]
	for i := range charges {
		if loaded := &charges[i].bucket; loaded.isStored &&
			!loaded.state.IsEvictable(&loaded.definition.limit, s.timestamp.ClusterMs) {
			return
		}
	}
	overflowKey := deriveOverflowKey(&caller.tenant, &rule.key)
	counterKey := charges[0].limit.deriveKey(&overflowKey)
	if _, found := s.buckets.rows.Find(&counterKey); !found {
		return
	}
	rule.usesOverflow = caller.isAnonymous || getOrZero(&s.buckets.scopes, &counterKey, true) == rule.key
	if rule.usesOverflow {
		for i := range charges {
			s.loadOverflowBucket(&charges[i], caller, &rule.key)
		}
	}
}

// allocateCounters ensures that each counter that allows the request has a row. It returns the name
// of a table in which caller has no capacity, or "". It evicts nothing.
func (s *State) allocateCounters(caller *callerIdentity, allowed bool) string {
	// pending and pendingOverflowRows count what the request's preceding rules add.
	var pending poolUsage
	var pendingOverflowRows int
	for i := range s.ruleCharges {
		rule := &s.ruleCharges[i]
		charge := &s.charges[rule.counterIndex]
		if !charge.verdict.Allowed || !allowed && !charge.limit.Observe {
			continue
		}
		if !rule.usesOverflow && countNewRows(&charge.bucket, rule.hasHold) == 0 &&
			charge.bucket.addedLogEntries() <= 0 {
			charge.bucket.flags.set(flagReservesHold, rule.hasHold)
			continue
		}
		fullTable := s.allocateExactCounter(rule, caller, &pending)
		switch {
		case fullTable == "":
		case charge.limit.Observe:
			rule.isUncounted = true
		case !rule.usesOverflow && fullTable == tableLogEntries && charge.bucket.isStored &&
			charge.bucket.state.SpentMilli > charge.costMilli():
			s.loadBucket(&charge.bucket, charge.bucket.key, caller, charge.limit.definition)
			s.chargeNewestLogEntry(charge)
		case !caller.isAnonymous || !s.allocateOverflowCounter(rule, caller, &pendingOverflowRows):
			return fullTable
		}
	}
	return ""
}

// allocateExactCounter allocates the key's exact counter, or returns the name of the table that has
// no capacity for it. A key that moves from an overflow counter inherits that counter's spent
// amount.
func (s *State) allocateExactCounter(rule *ruleCharge, caller *callerIdentity, pending *poolUsage) string {
	charge, pool, capacities := &s.charges[rule.counterIndex], &s.buckets.rulePool, &s.view.Policy.Tables
	counter := &charge.bucket
	if rule.usesOverflow {
		counter = &loadedBucket{}
		s.loadBucket(counter, charge.limit.deriveKey(&rule.key), caller, charge.limit.definition)
		counter.state = charge.bucket.state
	}
	hasCapacity := func(shares *shareTable, usedCount, ruleCount, capacity int) bool {
		freeCount := capacity - usedCount
		if charge.limit.Observe {
			freeCount = computeObservedCapacity(capacity) - usedCount
		}
		if freeCount > capacity/2 {
			return true
		}
		// The per-rule headroom reserves rows for the same caller's other rules.
		freeCount -= computeHeadroom(ruleCount, capacity, ruleHeadroomDivisor)
		return shares.hasCapacity(newRowOwner(caller), freeCount, capacity) &&
			shares.hasCapacity(newRowOwner(&counter.caller), freeCount, capacity)
	}
	rows, logEntries := countNewRows(counter, rule.hasHold), counter.addedLogEntries()
	usedRows, usage := pool.countCommittedRows()+pending.rows+rows, pool.byRule[charge.limit.Name]
	ruleRows := min(usage.rows, pool.rows-pool.holdCount)
	hasRows := rows == 0 || hasCapacity(&pool.rowShares, usedRows, ruleRows, capacities.RuleCounters)
	if !hasRows && !counter.isStored {
		return tableRuleCounters
	}
	usedEntries := pool.logEntries + pending.logEntries + logEntries
	if logEntries > 0 && !hasCapacity(&pool.logShares, usedEntries, usage.logEntries, capacities.LogEntries) {
		return tableLogEntries
	}
	// A counter that was created before its rule's action became block continues without a reserved
	// hold.
	if pending.logEntries += max(0, logEntries); hasRows {
		pending.rows += rows
		counter.flags.set(flagReservesHold, rule.hasHold)
	}
	if rule.usesOverflow {
		charge.bucket = *counter
	}
	return ""
}

// allocateOverflowCounter charges the key's overflow counter, and reports false if
// caller has no capacity for another.
func (s *State) allocateOverflowCounter(rule *ruleCharge, caller *callerIdentity, pendingRows *int) bool {
	charge, pool := &s.charges[rule.counterIndex], &s.buckets.overflowPool
	s.loadOverflowBucket(charge, caller, &rule.key)
	charge.bucket.state.Advance(&charge.bucket.definition.limit, s.timestamp.ClusterMs)
	if charge.bucket.state.RemainingMilli(&charge.bucket.definition.limit) < charge.costMilli() {
		return false // The verdict came from the exact counter, and this counter's balance is too low.
	}
	if charge.bucket.state.Log.Len() >= maxOverflowLogEntries {
		s.chargeNewestLogEntry(charge)
	} else {
		charge.tryCharge(s.timestamp.ClusterMs)
	}
	*pendingRows += countNewRows(&charge.bucket, rule.hasHold)
	charge.bucket.flags.set(flagReservesHold, rule.hasHold)
	freeRows := maxOverflowCounters - pool.countCommittedRows() - *pendingRows
	return charge.bucket.isStored || pool.rowShares.hasCapacity(newRowOwner(caller), freeRows, maxOverflowCounters)
}

// chargeNewestLogEntry charges a freshly loaded bucket without lengthening its log.
func (s *State) chargeNewestLogEntry(charge *pendingCharge) {
	charge.bucket.state.PostponeNewestLogEntry(&charge.bucket.definition.limit, s.timestamp.ClusterMs)
	charge.tryCharge(s.timestamp.ClusterMs)
}

// countNewRows returns the number of rows that storing counter adds or reserves. The counter of a blocking
// rule also reserves a row for its hold, so that a hold can always begin.
func countNewRows(counter *loadedBucket, hasHold bool) (rowCount int) {
	if !counter.isStored {
		rowCount++
	}
	if hasHold && !counter.flags.has(flagReservesHold) {
		rowCount++
	}
	return rowCount
}

// hasStoredHold reports whether loaded is a rule counter whose hold still has a row.
func (s *State) hasStoredHold(loaded *loadedBucket) bool {
	if loaded.definition.per != policy.PerRule {
		return false
	}
	rule := s.rules.find(loaded.definition.name)
	if rule == nil || len(rule.limits) == 1 {
		return false
	}
	ruleKey := uncombineKey(&loaded.key, rule.limits[0].nameDigest.key())
	holdKey := rule.limits[1].deriveKey(&ruleKey)
	_, found := s.buckets.rows.Find(&holdKey)
	return found
}
