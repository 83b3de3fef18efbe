package httpapi

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func (s *server) settleReservation(c *gin.Context) (*api.Settlement, error) {
	var body struct {
		subject
		RequestID string `json:"request_id"`
		// CostUnits is a pointer, so that an absent cost is not read as a full refund.
		CostUnits *int64 `json:"cost_units"`
	}
	if err := s.readJSONBody(c, maxAdminBodyBytes, &body); err != nil {
		return nil, err
	}
	if err := cmp.Or(body.validateSubject(""), validateIdentifier("request_id", body.RequestID)); err != nil {
		return nil, err
	}
	echoRequestID(c.Writer.Header(), body.RequestID)
	request := admission.Request{TenantID: body.TenantID, PrincipalID: body.principalID(), RequestID: body.RequestID}
	if body.CostUnits == nil {
		ensureFailure(c).caller = request.Caller()
		return nil, admission.ErrInvalidSettledCost
	}
	request.CostUnits = *body.CostUnits
	result, err := s.Admission.SettleReservation(c.Request.Context(), getToken(c), request)
	if err != nil {
		return nil, annotateRecordedError(c, &request, err)
	}
	settlement := result.Settlement()
	return &api.Settlement{
		ReservedUnits:       settlement.ReservedUnits,
		CostUnits:           request.CostUnits,
		RefundedMilliunits:  settlement.RefundedMilli,
		RemainingUnits:      result.RemainingMilli / bucket.MilliPerUnit,
		RemainingMilliunits: result.RemainingMilli,
		SettledAtMs:         result.DecidedAtMs,
		Replayed:            result.Replayed,
		ReceiptSHA256:       result.Receipt.String(),
		LedgerPosition:      result.Number,
	}, nil
}
