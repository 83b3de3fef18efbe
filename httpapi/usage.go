package httpapi

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func (s *server) getUsage(c *gin.Context) (*api.Usage, error) {
	query, err := parseIdentifierQuery(c, "tenant_id", "principal_id", "api_key_id", "session_id")
	if err = cmp.Or(err, validateIdentifier("tenant_id", query.Get("tenant_id"))); err != nil {
		return nil, err
	}
	request := admission.Request{
		TenantID: query.Get("tenant_id"), PrincipalID: query.Get("principal_id"),
		APIKeyID: query.Get("api_key_id"), SessionID: query.Get("session_id"),
	}
	result, err := s.Admission.FetchBalances(c.Request.Context(), getToken(c), request)
	if err != nil {
		return nil, err
	}
	usage := &api.Usage{
		TenantID: request.TenantID, PrincipalID: request.PrincipalID,
		Tier: result.Label.Tier, PolicyVersion: result.Label.Policy.Version, AtMs: result.DecidedAtMs,
	}
	for _, balance := range result.Balances() {
		usage.Limits = append(usage.Limits, api.LimitUsage{
			Name:                balance.Limit,
			Algorithm:           balance.Algorithm,
			Counts:              balance.Counts,
			Per:                 balance.Per,
			Observe:             balance.Observe,
			CapacityUnits:       balance.CapacityUnits,
			RemainingUnits:      balance.RemainingMilli / bucket.MilliPerUnit,
			RemainingMilliunits: balance.RemainingMilli,
			SpentMilliunits:     balance.SpentMilli,
			FullInMs:            balance.FullInMs,
		})
	}
	return usage, nil
}
