package fsm

import "github.com/quorumgate/quorumgate/internal/policy"

// bucketPool tracks the usage of one partition of the bucket table. Each pool has its own capacity.
type bucketPool struct {
	poolUsage
	// holdCount is the number of rows that are holds (see compileRule). reservedHoldCount is the number
	// of counters that reserve a row for one.
	holdCount, reservedHoldCount int
	byRule                       map[string]poolUsage
	rowShares, logShares         shareTable
}

type poolUsage struct{ rows, logEntries int }

// countCommittedRows includes the rows reserved for holds that have not begun.
func (p *bucketPool) countCommittedRows() int {
	return p.rows + max(0, p.reservedHoldCount-p.holdCount)
}

// bucketAccount determines which pool, rule and owner a row counts toward. It is derived from the
// stored row.
type bucketAccount struct {
	definition *limitDefinition
	owner      rowOwner
	// flags holds only flagOverflow and flagReservesHold.
	flags rowFlags
}

func (b *bucketTable) selectPool(definition *limitDefinition, flags rowFlags) *bucketPool {
	switch {
	case !definition.per.IsRuleScope():
		return &b.limitPool
	case flags.has(flagOverflow):
		return &b.overflowPool
	default:
		return &b.rulePool
	}
}

// deriveAccount sets storedAccount from the bucket's stored flags and definition.
func (b *loadedBucket) deriveAccount() {
	account := &b.storedAccount
	account.definition = b.storedDefinition.limitDefinition
	account.flags = b.flags & (flagOverflow | flagReservesHold)
	account.owner = rowOwner{}
	if b.flags.has(flagAttributed) {
		account.owner = b.deriveOwner()
	}
}

func (b *loadedBucket) deriveOwner() rowOwner {
	storedCaller := b.caller
	if !b.flags.has(flagHasScope) && b.definition.dependsOnScope() {
		storedCaller.scope = b.impliedScope()
	}
	result := newRowOwner(&storedCaller)
	if b.definition.per == policy.PerTenant {
		result.principal = 0
	}
	return result
}

func (b *bucketTable) addUsage(account *bucketAccount, rows, logEntries int) {
	pool := b.selectPool(account.definition, account.flags)
	pool.rows, pool.logEntries = pool.rows+rows, pool.logEntries+logEntries
	if account.definition.per.IsRuleScope() {
		usage := pool.byRule[account.definition.name]
		if usage.rows, usage.logEntries = usage.rows+rows, usage.logEntries+logEntries; usage.rows == 0 {
			delete(pool.byRule, account.definition.name)
		} else {
			pool.byRule[account.definition.name] = usage
		}
	}
	if account.definition.per == policy.PerHold {
		pool.holdCount += rows
	}
	if account.flags.has(flagReservesHold) {
		pool.reservedHoldCount += rows
		rows *= 2
	}
	if account.owner != (rowOwner{}) {
		pool.rowShares.addRows(account.owner, rows)
		pool.logShares.addRows(account.owner, logEntries)
	}
}

// updateAccount updates the pool usage for a bucket whose optional parts have just been stored.
func (b *bucketTable) updateAccount(loaded *loadedBucket) {
	account := &loaded.storedAccount
	if loaded.isStored && account.definition == loaded.storedDefinition.limitDefinition &&
		account.flags == loaded.flags&(flagOverflow|flagReservesHold) &&
		(!loaded.flags.has(flagAttributed) || account.owner == loaded.deriveOwner()) {
		if added := loaded.addedLogEntries(); added != 0 {
			b.addUsage(account, 0, added)
		}
		return
	}
	if loaded.isStored {
		b.addUsage(account, -1, -loaded.storedLogEntries)
	}
	loaded.deriveAccount()
	b.addUsage(account, 1, loaded.state.Log.Len())
}

// rowCapacity returns the maximum number of rows in pool.
func (s *State) rowCapacity(pool *bucketPool) int {
	switch pool {
	case &s.buckets.limitPool:
		return s.view.Policy.Tables.Buckets
	case &s.buckets.rulePool:
		return s.view.Policy.Tables.RuleCounters
	default:
		return maxOverflowCounters
	}
}

// needsAttribution reports whether the bucket has no owner although its pool is more than half
// full. A hold needs no owner, because its counter reserves its row.
func (s *State) needsAttribution(loaded *loadedBucket) bool {
	if loaded.flags.has(flagAttributed) || loaded.definition.per == policy.PerHold || !s.usesShares() {
		return false
	}
	pool := s.buckets.selectPool(loaded.definition, loaded.flags)
	return isOverHalfFull(pool.countCommittedRows(), s.rowCapacity(pool)) ||
		loaded.state.Log != nil && isOverHalfFull(pool.logEntries, s.view.Policy.Tables.LogEntries)
}
