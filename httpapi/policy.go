package httpapi

import (
	"cmp"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func convertPolicy(signed *policy.Signed) *api.Policy {
	return &api.Policy{
		Version: signed.Version, SHA256: fsm.Digest(signed.SHA256).String(),
		Text: string(signed.Text), Envelope: string(signed.Envelope),
	}
}

func (s *server) getPolicy(c *gin.Context) (*api.Policy, error) {
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	if view.Policy == nil {
		return nil, admission.ErrNoPolicy
	}
	return convertPolicy(view.Policy), nil
}

func (s *server) applyPolicy(c *gin.Context) (*api.Policy, error) {
	buffer := bodyBuffer{budget: s.bodyBudget}
	defer buffer.releaseMemory()
	body, readErr := buffer.readRequestBody(c, policy.MaxEnvelopeBytes, 1)
	if readErr != nil {
		return nil, readErr
	}
	change := fsm.Change{Kind: fsm.SetPolicy, Envelope: slices.Clone(body)}
	buffer.releaseMemory()
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	// Every node verifies the envelope again. This check keeps an invalid one out of the apply loop.
	signed, err := policy.Verify(change.Envelope, view.PolicyKeys)
	if err == nil {
		err = cmp.Or(signed.Validate(), view.CheckLevel(signed.MinLevel, signed.MinLevelFeature))
	}
	if err == nil {
		change.Fields, err = view.NewZoneFields(signed)
	}
	if err != nil {
		return nil, newHTTPError(classChangeRejected, "%v", err)
	}
	result, err := s.submitChange(c, change)
	if err != nil {
		return nil, err
	}
	response := convertPolicy(signed)
	response.ChangedAtMs = result.DecidedAtMs
	return response, nil
}
