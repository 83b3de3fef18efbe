package fsm

import (
	"encoding/binary"
	"math"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// A share is the part of a table's capacity that one tenant or principal may use.
//
// Table capacity is divided among callers by dynamic thresholds. A caller may add rows only if the
// table then still has a free headroom, which is the sum of two terms: one grows with the rows of
// the caller's tenant, and one with the rows of its principal. The owner of the most rows is
// therefore rejected first, and its headroom remains available to smaller owners.
//
// Except for reservations, rows are attributed to owners only while a table is more than half full,
// so a table with ample capacity needs no accounting. The counts are derived from the rows and are
// not persisted.

// sharesLevel is the cluster level from which table capacity is divided among owners.
const sharesLevel = 2

// The table names that a TableFull result reports in Reason.
const (
	tableRequests     = "requests"
	tableReservations = "reservations"
	tableBuckets      = "buckets"
	tableLogEntries   = "log_entries"
	tableRuleCounters = "rule_counters"
)

// The headroom of an owner that fills a table is the capacity divided by these values. A
// principal's headroom is the largest, because it is all that remains for the other principals of
// its tenant.
const (
	tenantHeadroomDivisor    = 16
	principalHeadroomDivisor = 12
	ruleHeadroomDivisor      = 32
)

// computeHeadroom returns the number of rows that an owner of rowCount rows must leave free. The
// square root lets a single owner fill almost the entire table, while each additional owner gets a
// smaller fraction of the remainder. IEEE 754 specifies the square root exactly, so the result is
// deterministic.
func computeHeadroom(rowCount, capacity, divisor int) int {
	return int(math.Sqrt(float64(int64(rowCount)*int64(capacity)))) / divisor
}

func isOverHalfFull(rowCount, capacity int) bool { return rowCount > capacity/2 }

// rowOwner identifies the tenant and principal that a row is attributed to, by digest prefix. Zero
// means none: a per-tenant bucket has no principal, and an unattributed row has neither.
type rowOwner struct{ tenant, principal uint64 }

// newRowOwner treats a tenant's anonymous callers as one principal.
func newRowOwner(caller *callerIdentity) rowOwner {
	tenant := binary.LittleEndian.Uint64(caller.tenant[:])
	if caller.isAnonymous {
		return rowOwner{tenant, ^tenant}
	}
	return rowOwner{tenant, binary.LittleEndian.Uint64(caller.scope[:])}
}

// shareTable counts the attributed rows of one table by tenant and by principal.
type shareTable struct {
	rowCounts table.Table[int32]
	// sumsOfSquares has, for each tenant, the sum of the squares of its principals' row counts.
	sumsOfSquares table.Table[int64]
}

func newShareKey(id uint64) (key table.Key) {
	binary.LittleEndian.PutUint64(key[:], id)
	return key
}

func (s *shareTable) addRows(owner rowOwner, delta int) {
	addToCounter(&s.rowCounts, owner.tenant, int32(delta))
	if after := int64(addToCounter(&s.rowCounts, owner.principal, int32(delta))); owner.principal != 0 {
		before := after - int64(delta)
		addToCounter(&s.sumsOfSquares, owner.tenant, after*after-before*before)
	}
}

// addToCounter returns the new value of counter id. It stores no zero value, and ignores an id or delta of zero.
func addToCounter[N int32 | int64](counters *table.Table[N], id uint64, delta N) N {
	if id == 0 || delta == 0 {
		return 0
	}
	key := newShareKey(id)
	position, found := counters.Find(&key)
	if !found {
		counters.Put(&key, delta)
		return delta
	}
	value := counters.At(position).Value + delta
	if value == 0 {
		counters.Delete(key)
	} else {
		*counters.MutableAt(position) = value
	}
	return value
}

// hasCapacity reports whether owner may add rows that would leave freeRows of capacity free.
func (s *shareTable) hasCapacity(owner rowOwner, freeRows, capacity int) bool {
	// The sum of both headrooms is always less than a quarter of capacity.
	return freeRows > capacity/4 || freeRows >= s.sumHeadrooms(owner, capacity)
}

// sumHeadrooms discounts from the tenant's rows those of a dominant principal other than owner's, so that
// the neighbors of one flooding principal are not treated as a large tenant. The root of the sum of squares
// approximates that principal's rows, and is small if the rows are spread over many principals.
func (s *shareTable) sumHeadrooms(owner rowOwner, capacity int) int {
	tenantKey := newShareKey(owner.tenant)
	dominantRows := int(math.Sqrt(float64(getOrZero(&s.sumsOfSquares, &tenantKey, true))))
	principalRows := s.getRowCount(owner.principal)
	tenantRows := max(0, s.getRowCount(owner.tenant)-max(0, dominantRows-principalRows))
	return computeHeadroom(tenantRows, capacity, tenantHeadroomDivisor) +
		computeHeadroom(principalRows, capacity, principalHeadroomDivisor)
}

func (s *shareTable) getRowCount(id uint64) int {
	key := newShareKey(id)
	return int(getOrZero(&s.rowCounts, &key, true))
}

func (s *State) usesShares() bool { return s.view.Level >= sharesLevel }

// attributeRow returns the owner of a row that caller adds to a table of rowCount rows. It returns
// the zero owner if the table does not require attribution.
func (s *State) attributeRow(caller *callerIdentity, rowCount, capacity int) rowOwner {
	if isOverHalfFull(rowCount, capacity) && s.usesShares() {
		return newRowOwner(caller)
	}
	return rowOwner{}
}
