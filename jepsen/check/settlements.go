package check

import (
	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/model"
)

func groupSettlementsByID(h *history.History) map[string][]history.Settlement {
	byID := map[string][]history.Settlement{}
	for _, s := range h.Settlements {
		byID[s.ID] = append(byID[s.ID], s)
	}
	return byID
}

// compareSettlements settles the latest admission of limit once, and compares every response with that result.
func compareSettlements(
	limit *model.Customer,
	reservation history.Decision,
	responses []history.Settlement,
	f *Findings,
) {
	if len(responses) == 0 {
		f.ReportInconclusive("the settlement of %s has no response", reservation.ID)
		return
	}
	expected := api.Settlement{
		ReservedUnits: reservation.CostUnits,
		CostUnits:     responses[0].CostUnits,
		SettledAtMs:   responses[0].Response.SettledAtMs,
	}
	expected.RefundedMilliunits, expected.RemainingMilliunits = limit.Settle(expected.SettledAtMs, expected.CostUnits)
	expected.RemainingUnits = expected.RemainingMilliunits / 1000
	for i, s := range responses {
		actual := s.Response
		if i > 0 && !actual.Replayed {
			f.ReportViolation("%s was settled twice", s.ID)
		}
		if actual.Replayed, actual.ReceiptSHA256, actual.LedgerPosition = false, "", 0; actual != expected {
			f.ReportViolation("settlement of %s: expected %+v, actual %+v", s.ID, expected, actual)
		}
	}
}
