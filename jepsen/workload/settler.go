package workload

import (
	"context"
	"net/http"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// settler is the only caller of ReservingCustomer. It resolves the outcome of each reservation, and then of its
// settlement, before it makes the next reservation.
type settler struct {
	caller
	// openReservation is the reservation to settle at actualUnits. Its ID is empty if there is none.
	openReservation history.Request
	actualUnits     int64
}

func (s *settler) run(ctx context.Context) {
	for sleep.For(ctx, time.Duration(s.random.Int64N(int64(s.Pause)))) {
		if s.isIdle() {
			r := s.buildRequest()
			r.Tenant, r.Reserve = ReservingCustomer.Tenant, true
			s.unknown = append(s.unknown, r)
		}
		s.sendPending(context.WithoutCancel(ctx), attemptTimeout)
	}
}

func (s *settler) isIdle() bool { return len(s.unknown) == 0 && s.openReservation.ID == "" }

// sendPending makes one attempt at the pending reservation or settlement.
func (s *settler) sendPending(ctx context.Context, timeout time.Duration) {
	node := chooseRandom(s.random, s.Nodes())
	if s.openReservation.ID == "" {
		if s.sendAndTrack(ctx, node, s.listUnknownRequests(1), timeout); len(s.passed) > 0 {
			s.openReservation, s.passed = s.passed[0], nil
			s.actualUnits = s.random.Int64N(s.openReservation.CostUnits + 3)
		}
		return
	}
	settlement := history.Settlement{ID: s.openReservation.ID, CostUnits: s.actualUnits}
	body := encodeJSON(api.SettleRequest{
		TenantID:    s.openReservation.Tenant,
		PrincipalID: s.openReservation.Principal,
		RequestID:   settlement.ID,
		CostUnits:   settlement.CostUnits,
	})
	response := s.API.sendRequest(ctx, http.MethodPost, node.URL+api.PathSettle, body, timeout)
	switch result, detail := response.decodeResult(&settlement.Response); result {
	case history.Unknown, history.Uncharged:
	case history.Decided:
		s.Recorder.Update(func(h *history.History) { h.Settlements = append(h.Settlements, settlement) })
		// One in 4 settlements is sent again, to check that it is replayed.
		if s.random.IntN(4) > 0 {
			s.openReservation.ID = ""
		}
	default:
		s.Recorder.RecordIncident("%s responded to the settlement of %s with %s", node.Name, settlement.ID, detail)
		s.openReservation.ID = ""
	}
}
