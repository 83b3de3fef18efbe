package admission_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/admission"
)

func assertErrorCode(t *testing.T, err error, expected admission.ErrorCode) {
	t.Helper()
	if actual, ok := errors.AsType[*admission.Error](err); !ok || actual.Code != expected {
		t.Errorf("actual error %#v, expected code %d", err, expected)
	}
}

func TestSettlementCorrectsReservedCost(t *testing.T) {
	controller, token := newLaggingNode(t, "").controller, admission.APIToken{Name: "edge"}
	request := admission.Request{TenantID: "acme", RequestID: "1", CostUnits: 40}
	_, err := controller.SettleReservation(t.Context(), token, request)
	assertErrorCode(t, err, admission.CodeNotReserved)
	result, err := controller.ReserveCost(t.Context(), token, request)
	if err != nil || result.RemainingMilli != 60_000 {
		t.Fatalf("actual %+v and %v, expected 60 remaining units", result, err)
	}
	request.CostUnits = 10
	result, err = controller.SettleReservation(t.Context(), token, request)
	if err != nil || result.RemainingMilli != 90_000 {
		t.Fatalf("actual %+v and %v, expected 90 remaining units", result, err)
	}
	request.CostUnits = 20
	_, err = controller.SettleReservation(t.Context(), token, request)
	assertErrorCode(t, err, admission.CodeIDReused)
}

func TestContextDeadlineBoundsProposal(t *testing.T) {
	ctx, cancel := context.WithDeadline(t.Context(), time.Now().Add(-time.Second))
	defer cancel()
	request := admission.Request{TenantID: "acme", RequestID: "1", CostUnits: 1}
	_, err := newLaggingNode(t, "").controller.DecideRequest(ctx, admission.APIToken{Name: "edge"}, request)
	assertErrorCode(t, err, admission.CodeNoQuorum)
}
