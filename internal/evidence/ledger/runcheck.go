package ledger

import (
	"fmt"

	"github.com/quorumgate/quorumgate/fsm"
)

// RecordSummary contains the fields of a record that RunChecker uses.
type RecordSummary struct {
	position                          uint64
	isChange, isPrunable, raisesLevel bool
	precedingDenialCount              uint64
}

// SummarizeRecord returns a summary that does not refer to record.
func SummarizeRecord(record *fsm.Record) RecordSummary {
	count, _ := record.Decision.Fields.GetInt(fsm.FieldPrecedingDenials)
	return RecordSummary{
		position: record.Number, isChange: record.Change != nil, isPrunable: record.IsPrunable(),
		raisesLevel: record.Change != nil && record.Change.Kind == fsm.RaiseLevel, precedingDenialCount: uint64(count),
	}
}

// RunChecker verifies that pruned positions contained only denials and repeats, using the
// fsm.FieldPrecedingDenials of the next PASS or settlement. Positions must be added consecutively.
type RunChecker struct {
	// ConfirmedCount is the number of pruned positions that were verified. The others were written at level 1,
	// or are not yet followed by a PASS or settlement.
	ConfirmedCount uint64

	// hasCounts is true once the records are known to be from level 2 or higher.
	hasCounts bool
	// prunedCount and unprunedCount count the prunable positions since the last PASS or settlement.
	prunedCount, unprunedCount uint64
}

// AddPruned adds count pruned positions.
func (c *RunChecker) AddPruned(count uint64) { c.prunedCount += count }

// Reset clears the counts. Call it after a gap in the positions.
func (c *RunChecker) Reset() { c.prunedCount, c.unprunedCount = 0, 0 }

// AddRecord adds the next record. It returns an error if the pruned positions before it include a PASS,
// settlement or change.
func (c *RunChecker) AddRecord(record RecordSummary) error {
	switch {
	case record.raisesLevel && !c.hasCounts:
		// This may be the upgrade to level 2, at which counting starts.
		c.hasCounts = true
		c.Reset()
	case record.isChange:
	case record.isPrunable:
		c.unprunedCount++
	default:
		defer c.Reset()
		c.hasCounts = c.hasCounts || record.precedingDenialCount > 0
		if !c.hasCounts || c.prunedCount == 0 {
			return nil
		}
		if claimedCount := c.prunedCount + c.unprunedCount; claimedCount > record.precedingDenialCount {
			return fmt.Errorf("record %d follows %d denials and repeats, not %d: a PASS, settlement or change "+
				"was pruned as a denial", record.position, record.precedingDenialCount, claimedCount)
		}
		c.ConfirmedCount += c.prunedCount
	}
	return nil
}
