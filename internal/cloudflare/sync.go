package cloudflare

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const rateLimitPhase = "http_ratelimit"

// The values of SyncResult.Action.
const (
	ActionAdded     = "added"
	ActionUpdated   = "updated"
	ActionDisabled  = "disabled"
	ActionUnchanged = "unchanged"
)

// SyncResult is the result of SyncRule, with the rule as Cloudflare stored it.
type SyncResult struct {
	Action    string `json:"action"`
	RulesetID string `json:"ruleset_id"`
	Rule      Rule   `json:"rule"`
}

var endpointPattern = regexp.MustCompile(`^.*uri\.path eq "[^"]*"`)

// DefaultRef derives a Ref from the host and path of a rule from BuildRule, so that a later rule
// for the same endpoint replaces it.
func DefaultRef(rule Rule) string {
	return fmt.Sprintf("quorumgate_%.8x", sha256.Sum256([]byte(endpointPattern.FindString(rule.Expression))))
}

// SyncRule creates or updates the zone's rule with desired.Ref. A new or changed rule is written
// disabled, so that an operator reviews it before it blocks traffic. An unchanged rule that the
// operator has enabled stays enabled unless isReviewOverdue is true.
func (z *Zone) SyncRule(ctx context.Context, desired Rule, isReviewOverdue bool) (SyncResult, error) {
	before, err := z.fetchEntryPoint(ctx)
	if err != nil && !errors.Is(err, errNotFound) {
		return SyncResult{}, err
	}
	actual, index, order, err := before.findRule(desired.Ref)
	if err != nil {
		return SyncResult{}, err
	}
	action := ActionAdded
	switch desired.Enabled = false; {
	case before.ID == "":
		err = z.createEntryPoint(ctx, desired)
	case index < 0:
		_, err = z.sendRequest(ctx, http.MethodPost, encodeJSON(desired), before.ID, "rules")
	case !actual.isEquivalentTo(desired):
		action = ActionUpdated
		_, err = z.sendRequest(ctx, http.MethodPatch, encodeJSON(desired), before.ID, "rules", actual.ID)
	case actual.Enabled && isReviewOverdue:
		action = ActionDisabled
		_, err = z.sendRequest(ctx, http.MethodPatch, encodeDisabledRule(before.Rules[index]), before.ID, "rules",
			actual.ID)
	default:
		return SyncResult{ActionUnchanged, before.ID, actual}, nil
	}
	if err != nil {
		return SyncResult{}, err
	}
	return z.verifyWrite(ctx, action, desired, order)
}

func (z *Zone) fetchEntryPoint(ctx context.Context) (ruleset, error) {
	return z.sendRequest(ctx, http.MethodGet, nil, "phases", rateLimitPhase, "entrypoint")
}

// createEntryPoint creates the phase's ruleset. It uses POST, which fails if the ruleset was
// created concurrently, whereas PUT would overwrite its rules.
func (z *Zone) createEntryPoint(ctx context.Context, rule Rule) error {
	_, err := z.sendRequest(ctx, http.MethodPost, encodeJSON(struct {
		Name  string `json:"name"`
		Kind  string `json:"kind"`
		Phase string `json:"phase"`
		Rules []Rule `json:"rules"`
	}{"default", "zone", rateLimitPhase, []Rule{rule}}))
	return err
}

// verifyWrite reads the ruleset back, and checks that it has desired, disabled, and that its other
// rules are still in the order of orderBefore.
func (z *Zone) verifyWrite(ctx context.Context, action string, desired Rule, orderBefore []string) (SyncResult, error) {
	after, err := z.fetchEntryPoint(ctx)
	if err != nil {
		return SyncResult{}, fmt.Errorf("the rule was written, but could not be read back: %w", err)
	}
	actual, index, order, err := after.findRule(desired.Ref)
	if action == ActionAdded {
		orderBefore = append(orderBefore, actual.ID)
	}
	switch {
	case err != nil:
		return SyncResult{}, err
	case index < 0 || !actual.isEquivalentTo(desired) || actual.Enabled:
		return SyncResult{}, fmt.Errorf(
			"the write was accepted, but the rule with ref %q does not read back as it was written",
			desired.Ref,
		)
	case !slices.Equal(order, orderBefore):
		return SyncResult{}, fmt.Errorf("the rule was written, but the zone's rules read back as %q, expected %q; "+
			"another client may be editing them", order, orderBefore)
	}
	return SyncResult{action, after.ID, actual}, nil
}

// findRule returns the rule with the given ref and its index, which is -1 if there is none, and the
// IDs of all rules.
func (r ruleset) findRule(ref string) (found Rule, index int, ids []string, err error) {
	index = -1
	for i, raw := range r.Rules {
		rule := Rule{Enabled: true} // Cloudflare's default.
		if err := json.Unmarshal(raw, &rule); err != nil {
			return found, index, nil, fmt.Errorf("rule %d of the zone cannot be read: %w", i+1, err)
		}
		if ids = append(ids, rule.ID); rule.Ref == ref {
			found, index = rule, i
		}
	}
	return found, index, ids, nil
}

// isEquivalentTo compares the action, expression and rate limit of two rules.
func (r Rule) isEquivalentTo(other Rule) bool {
	a, b := r.RateLimit, other.RateLimit
	return r.Action == other.Action && r.Expression == other.Expression &&
		a.PeriodSeconds == b.PeriodSeconds && a.MitigationSeconds == b.MitigationSeconds &&
		slices.Equal(a.RequestsPerPeriod, b.RequestsPerPeriod) &&
		slices.Equal(slices.Sorted(slices.Values(a.Characteristics)), slices.Sorted(slices.Values(b.Characteristics)))
}

// encodeDisabledRule returns rule with enabled set to false. It includes every writable field,
// because PATCH replaces the whole rule.
func encodeDisabledRule(rule jsontext.Value) []byte {
	fields := map[string]jsontext.Value{}
	_ = json.Unmarshal(rule, &fields) // findRule has already parsed it as an object.
	for _, readOnly := range []string{"id", "version", "last_updated"} {
		delete(fields, readOnly)
	}
	fields["enabled"] = jsontext.Value("false")
	return encodeJSON(fields)
}

func encodeJSON[T any](value T) []byte {
	text, _ := json.Marshal(value) // Marshal cannot fail: value was built here or parsed from JSON.
	return text
}
