package testbed

import (
	"context"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/workload"
)

// ReadLedgers records every member's ledger in the history. It returns an error if a ledger has gaps or the sizes
// differ, which is possible for some time after a restart.
func (t *Testbed) ReadLedgers(ctx context.Context) error {
	var ledgers []history.Ledger
	for _, target := range t.ListEndpoints() {
		source := t.findLedger(target)
		status, err := source.Status(ctx)
		if err != nil {
			return err
		}
		if len(status.Gaps) > 0 || status.OldestPosition > 0 || len(ledgers) > 0 && status.Records != ledgers[0].Size {
			return fmt.Errorf("the ledger of %s is incomplete, or differs in size from the first: %+v",
				target.Name, status.LedgerStatus)
		}
		ledger := history.Ledger{Node: target.Name, Size: status.Records, Root: status.Root}
		for r, err := range source.Records(ctx, client.EvidenceQuery{To: status.Records}) {
			if err != nil {
				return err
			}
			setting := history.CalendarSetting{AtMs: r.ClusterTimeMs, OffsetMs: r.TimeMs - r.ClusterTimeMs}
			settings := ledger.Calendar
			if r.Kind == api.KindDecision &&
				(settings == nil || settings[len(settings)-1].OffsetMs != setting.OffsetMs) {
				ledger.Calendar = append(ledger.Calendar, setting)
			}
			ledger.Level = max(ledger.Level, parseRaisedLevel(&r))
			ledger.Records = append(ledger.Records, history.Record{
				Position: r.Position, Receipt: r.ReceiptSHA256, IsDecision: r.Kind == api.KindDecision,
				RequestIDSHA256: r.RequestIDSHA256, Outcome: r.Outcome, Replayed: r.Replayed,
			})
		}
		ledgers = append(ledgers, ledger)
	}
	t.Recorder.Update(func(h *history.History) { h.Ledgers = ledgers })
	return nil
}

// findLedger returns the client of node's ledger.
func (t *Testbed) findLedger(node workload.Node) *client.Ledger {
	ledgers := t.Cluster.AdminClient().Ledgers()
	return ledgers[slices.IndexFunc(ledgers, func(l *client.Ledger) bool { return l.URL() == node.URL })]
}
