package fsm

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// Limits on one page of ListEntitlements.
const (
	maxEntitlementsPerPage = 1000
	maxScannedRowsPerPage  = 50_000
)

// entitlementTable maps tenants and principals to tiers. Its rows contain no pointers.
type entitlementTable struct {
	// rows is keyed by deriveSubjectKey, and names by derivePartKey of that key.
	rows  table.Table[entitlementRow]
	names table.Table[nameChunk]
	// tiers is indexed by tierID.
	tiers []tierUsage
	// lastImport is the open import, or else the most recent one.
	lastImport bulkImport
}

// tierID is an interned tier name. Zero means no tier.
type tierID uint16

// tierUsage counts the rows assigned to a tier: rowCount ignores staged assignments, and
// stagedRowCount applies them.
type tierUsage struct {
	name                     string
	rowCount, stagedRowCount int
}

type entitlementRow struct {
	// tenantPrefix is the first 8 bytes of the tenant's digest.
	tenantPrefix uint64
	receipt      Digest
	// stagedTier overrides tier once lastImport is committed.
	tier, stagedTier tierID
}

// nameChunk is a fixed-size chunk of the string tenantID + "\x00" + principalID. A chunk that is
// not full is the last one.
type nameChunk struct {
	length uint8
	bytes  [47]byte
}

// deriveSubjectKey returns the key of a principal or, if principalID is empty, of a tenant.
func deriveSubjectKey(tenantID, principalID string) table.Key {
	if principalID == "" {
		return *new(ComputeDigest(tenantID)).key()
	}
	return *new(ComputeScopeDigest(tenantID, principalID)).key()
}

func (e *Entitlement) key() table.Key { return deriveSubjectKey(e.TenantID, e.PrincipalID) }

func deriveTenantPrefix(tenantID string) uint64 {
	return binary.LittleEndian.Uint64(new(ComputeDigest(tenantID))[:])
}

// effectiveTier returns the tier that row assigns in epoch, and the receipt of the change that
// assigned it. The subject must have no tierChange after epoch.
func (t *entitlementTable) effectiveTier(row *entitlementRow, epoch uint64) (string, *Digest) {
	if row.stagedTier != 0 && t.lastImport.phase == importCommitted && t.lastImport.epoch <= epoch {
		return t.tiers[row.stagedTier].name, &t.lastImport.receipt
	}
	return t.tiers[row.tier].name, &row.receipt
}

// countEffective returns the number of active entitlements to a tier.
func (t *entitlementTable) countEffective(usage *tierUsage) int {
	if t.lastImport.phase == importCommitted {
		return usage.stagedRowCount
	}
	return usage.rowCount
}

func (t *entitlementTable) len() (count int) {
	for i := 1; i < len(t.tiers); i++ {
		count += t.countEffective(&t.tiers[i])
	}
	return count
}

// internTier returns the ID of the tier name. A new name reuses an unreferenced ID if there is one.
// It must not be called from an updateRow callback, because that row's references are not counted
// during the callback.
func (t *entitlementTable) internTier(name string) tierID {
	id := slices.IndexFunc(t.tiers, func(usage tierUsage) bool { return usage.name == name })
	if id >= 0 {
		return tierID(id)
	}
	isUnreferenced := func(usage tierUsage) bool { return usage.rowCount+usage.stagedRowCount == 0 }
	if id = 1 + slices.IndexFunc(t.tiers[1:], isUnreferenced); id == 0 {
		id, t.tiers = len(t.tiers), append(t.tiers, tierUsage{})
	}
	t.tiers[id].name = name
	return tierID(id)
}

func (t *entitlementTable) addTierUsage(row *entitlementRow, delta int) {
	t.tiers[row.tier].rowCount += delta
	t.tiers[cmp.Or(row.stagedTier, row.tier)].stagedRowCount += delta
}

// updateRow applies update to the row under key, and deletes the row if it then has neither a tier
// nor a staged tier. subject is required only if the row may not exist.
func (t *entitlementTable) updateRow(key table.Key, subject *Entitlement, update func(*entitlementRow)) {
	var row entitlementRow
	if stored := t.rows.Get(&key); stored != nil {
		row = *stored
		t.addTierUsage(&row, -1)
	} else {
		row.tenantPrefix = deriveTenantPrefix(subject.TenantID)
		t.storeName(&key, subject.TenantID+"\x00"+subject.PrincipalID)
	}
	if update(&row); row.tier != 0 || row.stagedTier != 0 {
		t.addTierUsage(&row, 1)
		t.rows.Put(&key, row)
		return
	}
	t.rows.Delete(key)
	for i := 0; t.names.Get(derivePartKey(&key, i)) != nil; i++ {
		t.names.Delete(*derivePartKey(&key, i))
	}
	t.lastImport.pendingCleanupRows = min(t.lastImport.pendingCleanupRows, t.rows.Len())
}

func (t *entitlementTable) storeName(key *table.Key, name string) {
	for i := 0; name != ""; i++ {
		var chunk nameChunk
		chunk.length = uint8(copy(chunk.bytes[:], name))
		name = name[chunk.length:]
		t.names.Put(derivePartKey(key, i), chunk)
	}
}

func (t *entitlementTable) loadName(key *table.Key) (tenantID, principalID string) {
	var name []byte
	for i := 0; len(name) == i*len(nameChunk{}.bytes); i++ {
		chunk := getOrZero(&t.names, derivePartKey(key, i), true)
		name = append(name, chunk.bytes[:chunk.length]...)
	}
	tenantID, principalID, _ = strings.Cut(string(name), "\x00")
	return tenantID, principalID
}
