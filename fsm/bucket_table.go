package fsm

import (
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// bucketTable stores the bucket of each (caller, limit) pair. A missing bucket is full.
type bucketTable struct {
	rows table.Table[bucketRow]
	// The following tables store optional parts under the same keys as rows. A per-principal token
	// bucket uses none of them.
	scopes      table.Table[table.Key]
	extras      table.Table[extraState]
	logs        table.Table[*bucket.Log]
	totals      table.Table[chargeTotals]
	debts       table.Table[bucket.Debt]
	definitions definitionRegistry
	// Rules use separate pools, so that a flood of rule keys cannot exhaust the rows for callers'
	// limits.
	limitPool, rulePool, overflowPool bucketPool

	// unsweptCount is the number of rows that remain in the sweep pass that began in sweepEpoch.
	unsweptCount int
	sweepEpoch   uint64
}

// loadedBucket is a working copy of a bucket. Modifications take effect only through storeBucket.
type loadedBucket struct {
	key table.Key
	// isStored reports whether the table has a row for key. If so, position and the stored fields
	// describe that row.
	isStored         bool
	position         int
	storedDefinition *definitionEntry
	storedLogEntries int
	storedAccount    bucketAccount
	flags            rowFlags
	// caller is the last caller charged to the bucket.
	caller callerIdentity
	// definition is the bucket's limit as of epoch.
	definition *limitDefinition
	epoch      uint64
	state      bucket.State
	totals     chargeTotals
	// clusterLevel is set by loadStoredBucket.
	clusterLevel uint64
}

func newBucketTable() bucketTable {
	return bucketTable{
		definitions:  definitionRegistry{byID: map[uint64]*definitionEntry{}},
		rulePool:     bucketPool{byRule: map[string]poolUsage{}},
		overflowPool: bucketPool{byRule: map[string]poolUsage{}},
	}
}

// deriveBucketKey returns the key of the bucket that request is charged to under limit. If the
// request lacks the API key or session that limit counts by, it uses a bucket of its principal, so
// omitting the identifier does not bypass the limit.
func deriveBucketKey(request *Request, limit *compiledLimit) table.Key {
	subjectKey := *request.Scope.key()
	switch {
	case limit.Per == policy.PerTenant:
		subjectKey = *request.Tenant.key()
	case limit.Per == policy.PerAPIKey && !request.APIKey.IsZero():
		subjectKey = combineKeys(request.Tenant.key(), request.APIKey.key())
	case limit.Per == policy.PerSession && !request.Session.IsZero():
		subjectKey = combineKeys(request.Tenant.key(), request.Session.key())
	}
	return limit.deriveKey(&subjectKey)
}

// loadBucket fills loaded with the bucket stored under key, converted to definition. A missing
// bucket is loaded as full.
func (s *State) loadBucket(loaded *loadedBucket, key table.Key, caller *callerIdentity, definition *limitDefinition) {
	loaded.key = key
	if loaded.position, loaded.isStored = s.buckets.rows.Find(&loaded.key); loaded.isStored {
		s.loadStoredBucket(loaded)
		loaded.changeDefinition(definition, s.timestamp.ClusterMs)
	} else {
		*loaded = loadedBucket{key: key, epoch: s.assignments.epoch, definition: definition}
	}
	// A rule's counter can be shared by many callers, and keeps its first owner. The exception is a
	// counter that the sweep attributed to a tenant only, because the sweep does not know the
	// principal.
	if !loaded.flags.has(flagAttributed) || !definition.per.IsRuleScope() ||
		!loaded.flags.has(flagHasScope|flagAnonymous) {
		loaded.caller = *caller
	}
}

// loadStoredBucket fills loaded from the row at loaded.position and replays the epochs that the row
// missed. It reports whether there were any. loaded.key must be set.
func (s *State) loadStoredBucket(loaded *loadedBucket) (isOutdated bool) {
	row, history := &s.buckets.rows.At(loaded.position).Value, &s.assignments
	s.buckets.assembleBucket(loaded, row)
	loaded.epoch, loaded.clusterLevel = history.epoch, s.view.Level
	missedCount := uint64(uint32(history.epoch) - row.epoch)
	switch {
	case loaded.definition.per.IsRuleScope():
		s.rules.updateDefinition(loaded)
	case missedCount > 0:
		for _, start := range history.listMissedEpochs(&loaded.caller, history.epoch-missedCount) {
			definition := history.findDefinitionAt(&loaded.caller, loaded.definition, start.epoch)
			loaded.changeDefinition(definition, start.atMs)
		}
	}
	return missedCount > 0
}

// changeDefinition converts the bucket to the definition to, effective at atMs.
func (b *loadedBucket) changeDefinition(to *limitDefinition, atMs int64) {
	switch {
	case to.id == b.definition.id:
		return
	case b.clusterLevel < 2:
		b.state = bucket.ChangeLimitWithoutDebt(b.state, b.definition.limit, to.limit, atMs)
	default:
		b.state = bucket.ChangeLimit(b.state, b.definition.limit, to.limit, atMs)
	}
	b.definition = to
}

// isDefinitionChanged reports whether a stored bucket's definition differs from that of its row.
func (b *loadedBucket) isDefinitionChanged() bool { return b.definition.id != b.storedDefinition.id }

// addedLogEntries returns the net number of sliding log entries that storing the bucket would add.
func (b *loadedBucket) addedLogEntries() int { return b.state.Log.Len() - b.storedLogEntries }

// storeRow writes loaded to the table. No row may have been deleted since it was loaded, because a
// deletion invalidates loaded.position.
func (b *bucketTable) storeRow(loaded *loadedBucket) {
	if loaded.isStored && loaded.isDefinitionChanged() {
		b.definitions.release(loaded.storedDefinition)
	}
	if !loaded.isStored || loaded.isDefinitionChanged() {
		loaded.storedDefinition = b.definitions.retain(loaded.definition)
	}
	b.storeOptionalParts(loaded)
	b.updateAccount(loaded)
	if loaded.isStored {
		*b.rows.MutableAt(loaded.position) = loaded.toRow()
	} else {
		b.rows.Put(&loaded.key, loaded.toRow())
	}
}

func (b *bucketTable) deleteBucket(loaded *loadedBucket) {
	loaded.caller, loaded.state, loaded.totals = callerIdentity{}, bucket.State{}, chargeTotals{}
	b.storeOptionalParts(loaded)
	b.addUsage(&loaded.storedAccount, -1, -loaded.storedLogEntries)
	b.definitions.release(loaded.storedDefinition)
	b.rows.Delete(loaded.key)
}

// storeBucket writes a loaded bucket back to the table, and attributes it to its owner if required.
func (s *State) storeBucket(loaded *loadedBucket) {
	if s.needsAttribution(loaded) {
		loaded.flags |= flagAttributed
	}
	s.buckets.storeRow(loaded)
}
