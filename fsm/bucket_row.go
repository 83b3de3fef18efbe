package fsm

import (
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// bucketRow is the fixed-size part of a bucket. It contains no pointers, and together with its key
// it occupies exactly one cache line.
type bucketRow struct {
	// tenant is the tenant of the last caller charged to the bucket.
	tenant                  table.Key
	atMs, spentMilli, carry int64
	// epoch is the low 32 bits of the epoch in which the row's definition was current.
	// enforceHistoryLimits keeps every row far less than 2^32 epochs behind.
	epoch uint32
	flags rowFlags
}

// toState returns the bucket's state without the optional parts, which other tables store.
func (row *bucketRow) toState() bucket.State {
	return bucket.State{AtMs: row.atMs, SpentMilli: row.spentMilli, Carry: row.carry}
}

// rowFlags holds the flags below in its low byte, and a definitionNumber in its upper 24 bits.
// Memory would be exhausted long before 2^24 definitions.
type rowFlags uint32

const (
	// flagAnonymous marks a bucket whose caller has no principal. Each flagHas flag marks a row in the
	// corresponding optional table of bucketTable.
	flagAnonymous rowFlags = 1 << iota
	flagHasScope
	flagHasExtra
	flagHasLog
	flagHasTotals
	// flagAttributed marks a bucket that counts toward its owner's share (see shareTable).
	flagAttributed
	// flagOverflow marks a rule's overflow counter or hold.
	flagOverflow
	// flagReservesHold marks a counter that also commits a row for its hold.
	flagReservesHold
	flagBits = iota
	allFlags = 1<<flagBits - 1
)

func (f rowFlags) definitionNumber() definitionNumber { return definitionNumber(f >> flagBits) }

func (f rowFlags) withDefinitionNumber(number definitionNumber) rowFlags {
	return f&allFlags | rowFlags(number)<<flagBits
}

func (f rowFlags) has(anyOf rowFlags) bool { return f&anyOf != 0 }

func (f *rowFlags) set(flag rowFlags, isSet bool) {
	if *f &^= flag; isSet {
		*f |= flag
	}
}

// extraState is the part of bucket.State that only windowed limits and overflowing buckets use.
type extraState struct {
	overflow bucket.Rate
	windows  bucket.Windows
}

// assembleBucket fills loaded from row and the optional tables. loaded.key must be set;
// loaded.epoch is not written.
func (b *bucketTable) assembleBucket(loaded *loadedBucket, row *bucketRow) {
	loaded.flags, loaded.storedDefinition = row.flags, b.definitions.byNumber[row.flags.definitionNumber()]
	loaded.definition = loaded.storedDefinition.limitDefinition
	loaded.caller = callerIdentity{
		tenant:      row.tenant,
		scope:       getOrZero(&b.scopes, &loaded.key, loaded.flags.has(flagHasScope)),
		isAnonymous: loaded.flags.has(flagAnonymous),
	}
	if loaded.definition.dependsOnScope() && !loaded.flags.has(flagHasScope) {
		loaded.caller.scope = loaded.impliedScope()
	}
	if loaded.state = row.toState(); loaded.flags.has(flagHasExtra | flagHasLog) {
		extra := getOrZero(&b.extras, &loaded.key, loaded.flags.has(flagHasExtra))
		loaded.state.Overflow = extra.overflow
		loaded.state.Windows = extra.windows
		loaded.state.Log = getOrZero(&b.logs, &loaded.key, loaded.flags.has(flagHasLog))
	}
	b.loadDebt(loaded)
	loaded.totals = getOrZero(&b.totals, &loaded.key, loaded.flags.has(flagHasTotals))
	loaded.storedLogEntries = loaded.state.Log.Len()
	loaded.deriveAccount()
}

// dependsOnScope reports whether a principal's tier can affect a bucket with this definition.
func (d *limitDefinition) dependsOnScope() bool {
	return d.per != policy.PerTenant && !d.per.IsRuleScope()
}

// needsRuleScope reports whether a rule's bucket stores a scope. The scope identifies the bucket's
// owner or, in an overflow counter, the last key charged.
func (b *loadedBucket) needsRuleScope() bool {
	return b.flags.has(flagOverflow) ||
		b.flags.has(flagAttributed) && b.definition.per.IsRuleScope() && !b.caller.isAnonymous
}

// impliedScope recovers the scope from the key of a per-principal bucket, which therefore does not
// store it.
func (b *loadedBucket) impliedScope() table.Key { return uncombineKey(&b.key, &b.definition.nameKey) }

// toRow returns the fixed-size part of the bucket. Its definition and optional parts must already
// be stored.
func (b *loadedBucket) toRow() bucketRow {
	b.flags.set(flagAnonymous, b.caller.isAnonymous)
	return bucketRow{
		tenant: b.caller.tenant, atMs: b.state.AtMs, spentMilli: b.state.SpentMilli, carry: b.state.Carry,
		epoch: uint32(b.epoch), flags: b.flags.withDefinitionNumber(b.storedDefinition.number),
	}
}

// storeOptionalParts writes the fields that bucketRow does not contain.
func (b *bucketTable) storeOptionalParts(loaded *loadedBucket) {
	var scope table.Key
	if loaded.definition.dependsOnScope() && loaded.caller.scope != loaded.impliedScope() || loaded.needsRuleScope() {
		scope = loaded.caller.scope
	}
	if loaded.flags.has(flagHasScope) || scope != (table.Key{}) {
		setOptionalPart(&b.scopes, loaded, flagHasScope, scope)
	}
	if loaded.flags.has(flagHasExtra) || loaded.state.Overflow.PeriodMs != 0 ||
		loaded.definition.limit.Algorithm.IsWindowed() {
		setOptionalPart(&b.extras, loaded, flagHasExtra, extraState{loaded.state.Overflow, loaded.state.Windows})
	}
	if loaded.flags.has(flagHasLog) || loaded.state.Log != nil {
		setOptionalPart(&b.logs, loaded, flagHasLog, loaded.state.Log)
	}
	b.storeDebt(loaded)
	if loaded.flags.has(flagHasTotals) || loaded.totals.isEnabled() {
		setOptionalPart(&b.totals, loaded, flagHasTotals, loaded.totals)
	}
}

// getOrZero returns the value of key, or the zero value. It skips the lookup if mayExist is false.
func getOrZero[V any](t *table.Table[V], key *table.Key, mayExist bool) (value V) {
	if mayExist {
		if stored := t.Get(key); stored != nil {
			value = *stored
		}
	}
	return value
}

// setOptionalPart stores value and sets flag, or deletes the row and clears flag if value is zero.
func setOptionalPart[V comparable](t *table.Table[V], loaded *loadedBucket, flag rowFlags, value V) {
	var zero V
	if value != zero {
		t.Put(&loaded.key, value)
	} else if loaded.flags.has(flag) {
		t.Delete(loaded.key)
	}
	loaded.flags.set(flag, value != zero)
}

// loadDebt reads the bucket's Debt. The debts table is usually empty (always at level 1), so
// rowFlags has no flag for it.
func (b *bucketTable) loadDebt(loaded *loadedBucket) {
	loaded.state.Debt = getOrZero(&b.debts, &loaded.key, b.debts.Len() > 0)
}

func (b *bucketTable) storeDebt(loaded *loadedBucket) {
	if loaded.state.Debt.Milli != 0 {
		b.debts.Put(&loaded.key, loaded.state.Debt)
	} else if b.debts.Len() > 0 && b.debts.Get(&loaded.key) != nil {
		b.debts.Delete(loaded.key)
	}
}
