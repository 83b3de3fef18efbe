package httpapi

import (
	"cmp"
	"math"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

// maxRestrictionBodyBytes allows for the JSON escaping of a rule's text.
const maxRestrictionBodyBytes = 8 * policy.MaxRuleBytes

func (s *server) registerRuleRoutes(router, viewer, admin gin.IRoutes) {
	viewer.GET(api.PathRules, adaptJSONHandler(s.listRules))
	router.PUT(api.PathRestrictions, s.requireRole(api.TokenDetector), adaptJSONHandler(s.addRestriction))
	admin.PUT(api.PathRestrictions+"/:name"+api.PathExpiry, adaptJSONHandler(s.renewRestriction))
	admin.DELETE(api.PathRestrictions+"/:name", adaptJSONHandler(s.liftRestriction))
	// A report can relax a rule, which a detector token must not be able to do.
	router.PUT(api.PathBackends+"/:name", s.requireRole(api.TokenGateway), adaptJSONHandler(s.reportBackend))
}

func (s *server) listRules(c *gin.Context) (*api.Rules, error) {
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	response := &api.Rules{ClusterTimeMs: s.Cluster.NowMs()}
	if view.Policy != nil {
		response.MaxDurationMs = view.Policy.MaxRestrictionMs
	}
	for _, rule := range view.Rules.All() {
		converted := api.Rule{
			Name: rule.Name, Action: rule.Action.String(), Summary: rule.Summary(), Warnings: rule.Warnings(),
			Text: rule.Text, Token: rule.Token, ExpiresAtMs: rule.ExpiresAtMs,
		}
		if rule.Backend != "" {
			converted.RatePercent = 100 * float64(rule.Share) / feedback.FullShare
		}
		response.Rules = append(response.Rules, converted)
	}
	return response, nil
}

func (s *server) addRestriction(c *gin.Context) (*api.RestrictionChange, error) {
	var body api.NewRestriction
	if err := s.readJSONBody(c, maxRestrictionBodyBytes, &body); err != nil {
		return nil, err
	}
	if err := validateDuration(body.DurationMs); err != nil {
		return nil, err
	}
	change := fsm.Change{Kind: fsm.AddRestriction}
	rule, err := policy.ValidateRule([]byte(body.Rule))
	if err == nil {
		change.Fields, err = s.Cluster.View().NewZoneFields(rule)
	}
	if err != nil {
		return nil, admission.NewInputError("rule: %v", err)
	}
	if err := s.Cluster.View().CheckLevel(rule.MinLevel, rule.MinLevelFeature); err != nil {
		return nil, newHTTPError(classChangeRejected, "%v", err)
	}
	isAdmin := getToken(c).Role == api.TokenAdmin
	change.Rule = fsm.RuleChange{Name: rule.Name, Text: body.Rule, DurationMs: body.DurationMs, MayReplace: isAdmin}
	return s.submitRestrictionChange(c, change, rule.Warnings())
}

func (s *server) renewRestriction(c *gin.Context) (*api.RestrictionChange, error) {
	var body api.RestrictionRenewal
	if err := s.readJSONBody(c, maxAdminBodyBytes, &body); err != nil {
		return nil, err
	}
	renewal := fsm.RuleChange{Name: c.Param("name"), DurationMs: body.DurationMs}
	if err := cmp.Or(validateDuration(renewal.DurationMs), validateIdentifier("name", renewal.Name)); err != nil {
		return nil, err
	}
	return s.submitRestrictionChange(c, fsm.Change{Kind: fsm.RenewRestriction, Rule: renewal}, nil)
}

func (s *server) liftRestriction(c *gin.Context) (*api.RestrictionChange, error) {
	name := c.Param("name")
	if err := validateIdentifier("name", name); err != nil {
		return nil, err
	}
	return s.submitRestrictionChange(c, fsm.Change{Kind: fsm.LiftRestriction, Rule: fsm.RuleChange{Name: name}}, nil)
}

func validateDuration(durationMs int64) error {
	if durationMs < 1 {
		return admission.NewInputError("duration_ms is required, and at least 1: a restriction must expire")
	}
	return nil
}

func (s *server) submitRestrictionChange(
	c *gin.Context, change fsm.Change, warnings []string,
) (*api.RestrictionChange, error) {
	result, err := s.submitChange(c, change)
	if err != nil {
		return nil, err
	}
	response := &api.RestrictionChange{Name: change.Rule.Name, ChangedAtMs: result.DecidedAtMs, Warnings: warnings}
	if change.Kind != fsm.LiftRestriction {
		response.ExpiresAtMs = result.DecidedAtMs + change.Rule.DurationMs
	}
	return response, nil
}

func (s *server) reportBackend(c *gin.Context) (*api.BackendReceipt, error) {
	var body api.BackendReport
	if err := s.readJSONBody(c, maxAdminBodyBytes, &body); err != nil {
		return nil, err
	}
	report := fsm.RuleChange{Name: c.Param("name")}
	if err := validateIdentifier("name", report.Name); err != nil {
		return nil, err
	}
	if body == (api.BackendReport{}) {
		return nil, admission.NewInputError("the report needs latency_ms, error_rate or queue_depth")
	}
	for i, value := range [...]*float64{body.LatencyMs, body.ErrorRate, body.QueueDepth} {
		switch {
		case value == nil:
			report.Report[i] = feedback.MetricAbsent
		case *value < 0 || value == body.ErrorRate && *value > 1:
			return nil, admission.NewInputError(
				"no metric may be negative, and error_rate must be from 0 to 1; the report has %v", *value)
		default:
			report.Report[i] = int64(min(math.Round(*value*feedback.FullShare), feedback.MaxMetric))
		}
	}
	result, err := s.submitChange(c, fsm.Change{Kind: fsm.ReportBackend, Rule: report})
	if err != nil {
		return nil, err
	}
	return &api.BackendReceipt{Backend: report.Name, ChangedAtMs: result.DecidedAtMs}, nil
}
