package fsm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

const (
	// MaxStageBatchSize is the maximum number of entitlements in one StageImport. It limits how long
	// the change blocks decisions.
	MaxStageBatchSize = 2000
	// ImportIdleTimeoutMs is the time without a StageImport after which an open import is aborted.
	ImportIdleTimeoutMs = 30_000

	// cleanupBudgetPerStep limits the import cleanup in one sweep step. Visiting a row costs 1, and
	// modifying it costs an additional promoteCost or discardCost.
	cleanupBudgetPerStep = 4096
	promoteCost          = 2
	discardCost          = 8
)

// errImportBusy produces the Busy status, which the client can retry.
var errImportBusy = errors.New("another import of entitlements is open, or its cleanup has not finished")

// bulkImport tracks a set of entitlements that take effect atomically. They are staged in their
// rows over many log entries, and the commit activates all of them by changing phase. The sweep
// then clears the staged tiers from the rows, after which another import can begin.
type bulkImport struct {
	id          string
	phase       importPhase
	updatedAtMs int64
	// epochStart, number and receipt describe the commit.
	epochStart
	number  uint64
	receipt Digest
	// pendingCleanupRows is the number of rows, from position 0, that may still have a staged tier
	// after the import has ended.
	pendingCleanupRows int
}

type importPhase uint8

const (
	importDiscarded importPhase = iota
	importStaging
	importCommitted
)

func (s *State) applyImportChange(change *Change, record *Record) error {
	entitlements := &s.assignments.entitlements
	last := &entitlements.lastImport
	isCurrent := change.ImportID == last.id
	record.Change.Text = change.ImportID
	switch {
	case change.Kind == BeginImport && !isCurrent:
		return s.beginImport(change.ImportID, record)
	case change.Kind == CommitImport && isCurrent && last.phase == importCommitted:
		record.Number, record.Receipt = last.number, last.receipt
	case change.Kind == AbortImport && (!isCurrent || last.phase == importDiscarded):
	case isCurrent && last.phase == importCommitted:
		return fmt.Errorf("import %q is already committed", change.ImportID)
	case !isCurrent || last.phase != importStaging:
		return fmt.Errorf("import %q is not open: it was never started, was aborted, or was idle for more than %d s",
			change.ImportID, ImportIdleTimeoutMs/1000)
	case change.Kind == StageImport:
		return s.stageEntitlements(change.Entitlements, record)
	case change.Kind == CommitImport:
		s.emitRecord(record)
		entitlements.finishImport(importCommitted)
		last.epochStart = s.assignments.startEpoch(s.timestamp.ClusterMs)
		last.number = record.Number
		last.receipt = record.Receipt
	case change.Kind == AbortImport:
		s.emitRecord(record)
		entitlements.finishImport(importDiscarded)
	}
	return nil
}

func (s *State) beginImport(id string, record *Record) error {
	last := &s.assignments.entitlements.lastImport
	switch {
	case s.view.Policy == nil:
		return errNoTiers
	case last.phase == importStaging || last.pendingCleanupRows > 0:
		return errImportBusy
	}
	s.emitRecord(record)
	*last = bulkImport{id: id, phase: importStaging, updatedAtMs: s.timestamp.ClusterMs}
	return nil
}

func (s *State) stageEntitlements(entitlements []Entitlement, record *Record) error {
	if err := s.validateEntitlements(entitlements...); err != nil {
		return err
	}
	target := &s.assignments.entitlements
	target.lastImport.updatedAtMs = s.timestamp.ClusterMs
	var tiers []string
	for i := range entitlements {
		entitlement := &entitlements[i]
		id := target.internTier(entitlement.Tier)
		target.updateRow(entitlement.key(), entitlement, func(row *entitlementRow) {
			if row.stagedTier != id {
				row.stagedTier = id
				tiers = append(tiers, entitlement.Tier)
				subject := newSubject(entitlement.TenantID, entitlement.PrincipalID)
				record.Change.Subjects = append(record.Change.Subjects, subject)
			}
		})
	}
	if len(tiers) > 0 {
		record.Change.Text = strings.Join(tiers, ",")
		s.emitRecord(record)
	}
	return nil
}

func (t *entitlementTable) finishImport(phase importPhase) {
	t.lastImport.phase, t.lastImport.pendingCleanupRows = phase, t.rows.Len()
}

// cleanUpImport aborts an idle import, and performs that many steps of clearing the last import's
// staged tiers. It does not start until every bucket has reached the epoch of the commit.
func (a *assignmentHistory) cleanUpImport(steps int, nowMs int64) {
	entitlements := &a.entitlements
	last := &entitlements.lastImport
	if last.phase == importStaging && nowMs > last.updatedAtMs+ImportIdleTimeoutMs {
		entitlements.finishImport(importDiscarded)
	}
	if last.epoch > a.compactedEpoch {
		return
	}
	for budget := steps * cleanupBudgetPerStep; budget > 0 && last.pendingCleanupRows > 0; budget-- {
		last.pendingCleanupRows--
		switch row := entitlements.rows.At(last.pendingCleanupRows); {
		case row.Value.stagedTier == 0:
		case last.phase == importCommitted:
			a.promoteStagedTier(row.Key)
			budget -= promoteCost
		default:
			entitlements.updateRow(row.Key, nil, func(row *entitlementRow) { row.stagedTier = 0 })
			budget -= discardCost
		}
	}
}

// promoteStagedTier makes the tier that a committed import staged under key the row's regular tier.
func (a *assignmentHistory) promoteStagedTier(key table.Key) {
	entitlements := &a.entitlements
	last := &entitlements.lastImport
	if row := entitlements.rows.Get(&key); row == nil || row.stagedTier == 0 || last.phase != importCommitted {
		return
	}
	entitlements.updateRow(key, nil, func(row *entitlementRow) {
		if last.epoch > a.compactedEpoch {
			a.addTierChange(key, tierChange{last.epochStart, entitlements.tiers[row.tier].name})
		}
		row.tier, row.stagedTier, row.receipt = row.stagedTier, 0, last.receipt
	})
}
