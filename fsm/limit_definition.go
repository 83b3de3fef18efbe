package fsm

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// limitDefinition is the part of a limit that a bucket needs in order to keep draining after the
// policy that defined it is replaced. It is immutable.
type limitDefinition struct {
	// id is a hash of the encoded definition.
	id    uint64
	name  string
	per   policy.Scope
	limit bucket.Limit
	// nameKey is the digest of name, as used by deriveBucketKey.
	nameKey table.Key
}

func newLimitDefinition(name string, per policy.Scope, limit bucket.Limit) *limitDefinition {
	nameDigest := ComputeDigest(name)
	definition := &limitDefinition{name: name, per: per, limit: limit, nameKey: *nameDigest.key()}
	digest := sha256.Sum256(definition.appendTo(nil))
	definition.id = binary.LittleEndian.Uint64(digest[:])
	return definition
}

// The flags of an encoded limitDefinition. Level 1 uses only definitionMonthly.
const (
	definitionMonthly = 1 << iota
	definitionWeekly
	definitionHasZone
	allDefinitionFlags = 1<<iota - 1
)

func (d *limitDefinition) appendTo(buf []byte) []byte {
	l := &d.limit
	var flags byte
	if l.Monthly {
		flags |= definitionMonthly
	}
	if l.Weekly {
		flags |= definitionWeekly
	}
	if l.Zone != nil {
		flags |= definitionHasZone
	}
	buf = append(binenc.AppendBytes(buf, d.name), byte(d.per), byte(l.Algorithm), flags)
	buf = appendCalendar(appendInts(buf, l.CapacityUnits, l.Refill.Units, l.Refill.PeriodMs, l.WindowMs), l.Calendar)
	if l.Zone != nil {
		buf = policy.AppendZone(buf, l.Zone)
	}
	return buf
}

func readLimitDefinition(r *binenc.Reader) *limitDefinition {
	name, per, algorithm, flags := r.Text(), policy.Scope(r.Byte()), bucket.Algorithm(r.Byte()), r.Byte()
	limit := bucket.Limit{
		Algorithm:     algorithm,
		Monthly:       flags&definitionMonthly != 0,
		Weekly:        flags&definitionWeekly != 0,
		CapacityUnits: r.Int(),
		Refill:        bucket.Rate{Units: r.Int(), PeriodMs: r.Int()},
		WindowMs:      r.Int(),
		Calendar:      readCalendar(r),
	}
	if flags&definitionHasZone != 0 {
		limit.Zone = policy.ReadZone(r)
	}
	r.Require(flags <= allDefinitionFlags && limit.IsValid())
	return newLimitDefinition(name, per, limit)
}

// definitionNumber is a row's compact reference to its limitDefinition. It is local to one node and
// never affects a decision.
type definitionNumber uint32

// definitionRegistry interns and reference-counts the definitions that buckets use.
type definitionRegistry struct {
	byID        map[uint64]*definitionEntry
	byNumber    []*definitionEntry
	freeNumbers []definitionNumber
}

// definitionEntry is a registered definition. Only refCount, the number of rows that use it, is
// mutable.
type definitionEntry struct {
	*limitDefinition
	number   definitionNumber
	refCount int
}

func (r *definitionRegistry) retain(definition *limitDefinition) *definitionEntry {
	entry := r.byID[definition.id]
	if entry == nil {
		entry = &definitionEntry{limitDefinition: definition, number: r.allocateNumber()}
		r.byID[definition.id], r.byNumber[entry.number] = entry, entry
	}
	entry.refCount++
	return entry
}

func (r *definitionRegistry) allocateNumber() (number definitionNumber) {
	if last := len(r.freeNumbers) - 1; last >= 0 {
		number, r.freeNumbers = r.freeNumbers[last], r.freeNumbers[:last]
		return number
	}
	r.byNumber = append(r.byNumber, nil)
	return definitionNumber(len(r.byNumber) - 1)
}

func (r *definitionRegistry) release(entry *definitionEntry) {
	if entry.refCount--; entry.refCount == 0 {
		delete(r.byID, entry.id)
		r.byNumber[entry.number], r.freeNumbers = nil, append(r.freeNumbers, entry.number)
	}
}

// listSorted returns the entries sorted by definition ID, an order that is the same on every node.
func (r *definitionRegistry) listSorted() []*definitionEntry {
	return slices.SortedFunc(maps.Values(r.byID), func(a, b *definitionEntry) int { return cmp.Compare(a.id, b.id) })
}
