package fsm

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
)

var errNoTiers = errors.New("entitlements require a policy that defines tiers; apply a policy first")

func (s *State) setEntitlement(entitlement *Entitlement, record *Record) error {
	if err := s.validateEntitlements(*entitlement); err != nil {
		return err
	}
	s.changeTier(entitlement, record)
	return nil
}

// changeTier assigns entitlement.Tier to its subject. An empty tier removes the entitlement.
func (s *State) changeTier(entitlement *Entitlement, record *Record) {
	if s.assignments.findTierAt(new(entitlement.key()), s.assignments.epoch) == entitlement.Tier {
		return
	}
	record.Change.Text = entitlement.Tier
	record.Change.Subjects = []Subject{newSubject(entitlement.TenantID, entitlement.PrincipalID)}
	s.emitRecord(record)
	s.assignments.setEntitlement(entitlement, record.Receipt, s.timestamp.ClusterMs)
}

// validateEntitlements checks that every tier exists and that the table has capacity for the new
// rows.
func (s *State) validateEntitlements(entitlements ...Entitlement) error {
	if s.view.Policy == nil {
		return errNoTiers
	}
	tiers, rows, added := s.assignments.currentPolicy().tierIndexes, &s.assignments.entitlements.rows, 0
	for i := range entitlements {
		entitlement := &entitlements[i]
		if _, ok := tiers[entitlement.Tier]; !ok {
			return fmt.Errorf("policy version %d has no tier %q; its tiers are %q",
				s.view.Policy.Version, entitlement.Tier, slices.Sorted(maps.Keys(tiers)))
		}
		if rows.Get(new(entitlement.key())) == nil {
			added++
		}
	}
	if capacity := s.view.Policy.Tables.Entitlements; added > 0 && rows.Len()+added > capacity {
		return fmt.Errorf("entitlement limit exceeded: the change requires %d rows (tables.entitlements is %d)",
			rows.Len()+added, capacity)
	}
	return nil
}

// checkTiersRetained rejects a policy that removes a tier that an entitlement refers to.
func (t *entitlementTable) checkTiersRetained(next *policy.Policy) error {
	for i := 1; i < len(t.tiers); i++ {
		usage := &t.tiers[i]
		count := t.countEffective(usage)
		if t.lastImport.phase == importStaging {
			count = max(count, usage.stagedRowCount)
		}
		if count > 0 && !slices.ContainsFunc(next.Tiers, func(t policy.Tier) bool { return t.Name == usage.name }) {
			return fmt.Errorf("the policy drops tier %q, which is in use (entitlements: %d); "+
				"assign them to another tier first", usage.name, count)
		}
	}
	return nil
}

// SetTiersByDigest assigns tiers to subjects in a single epoch. It exists for offline replay of
// evidence, which contains digests rather than names. Each key of tiers is a tenant digest or a
// principal's scope. An empty tier removes the entitlement, and an unknown tier resolves to the
// policy's first tier. It emits no record, so a live node must never call it.
func (s *State) SetTiersByDigest(tiers map[Digest]string) {
	history := &s.assignments
	start := history.startEpoch(s.timestamp.ClusterMs)
	for subject, tier := range tiers {
		key := *subject.key()
		history.addTierChange(key, tierChange{start, history.findTierAt(&key, history.epoch)})
		id := history.entitlements.internTier(tier)
		history.entitlements.updateRow(key, &Entitlement{}, func(row *entitlementRow) { row.tier = id })
	}
	s.enforceHistoryLimits()
}

// listEntitlements returns one page. It scans from the last row to the first, so a removal between
// pages can repeat an entitlement but never omit one.
func (s *State) listEntitlements(change *Change) Result {
	entitlements, tenantFilter := &s.assignments.entitlements, change.Entitlement.TenantID
	position, prefix := entitlements.rows.Len(), deriveTenantPrefix(tenantFilter)
	if change.Cursor > 0 {
		position = int(min(change.Cursor, uint64(position)))
	}
	var page []Entitlement
	for end := max(0, position-maxScannedRowsPerPage); position > end && len(page) < maxEntitlementsPerPage; {
		position--
		row := entitlements.rows.At(position)
		tier, _ := entitlements.effectiveTier(&row.Value, s.assignments.epoch)
		if tier == "" || tenantFilter != "" && row.Value.tenantPrefix != prefix {
			continue
		}
		if tenantID, principalID := entitlements.loadName(&row.Key); tenantFilter == "" || tenantID == tenantFilter {
			page = append(page, Entitlement{tenantID, principalID, tier})
		}
	}
	result := s.newResult(Done)
	result.payload = string(binenc.AppendCount(appendList(nil, page, (*Entitlement).appendTo), position))
	return result
}

// Entitlements decodes the payload of a ListEntitlements result. page may be empty. cursor is the
// Change.Cursor of the next page, or zero after the last page.
func (r *Result) Entitlements() (page []Entitlement, cursor uint64) {
	reader := binenc.NewReader([]byte(r.payload))
	return readList(&reader, readEntitlement), reader.Uint()
}
