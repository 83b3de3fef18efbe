package policy

import (
	"fmt"
	"slices"
)

// Validate runs the checks that precede signing or proposing a policy. The state
// machine never runs them: their results may differ between releases and between
// machines, and a stored policy must remain parseable.
func (p *Policy) Validate() error {
	if p.validationErr != nil {
		return p.validationErr
	}
	for _, rule := range p.Rules {
		if err := rule.validate(); err != nil {
			return err
		}
	}
	_, err := p.ResolveZones()
	return err
}

func (r *Rule) validate() error {
	if _, err := r.ResolveZones(); err != nil {
		return fmt.Errorf("rule %q: %w", r.Name, err)
	}
	if slices.Contains(r.Match.Tenants, "*") || slices.Contains(r.Match.Principals, "*") {
		return fmt.Errorf(`rule %q: "*" is not a wildcard in tenants or principals; omit the condition to match all`,
			r.Name)
	}
	return nil
}

// reportValidationError records an error that Policy.Validate returns and Parse does not.
func (v value) reportValidationError(reason error) {
	if v.doc.validationErr == nil && reason != nil {
		v.doc.validationErr = v.locateError(reason)
	}
}

// validateCost checks that a route's cost fits the per-model limits, all of which apply to a
// request with an unknown model.
func (p *Policy) validateCost(section value, route *Route) {
	if err := p.checkCostFits(2, route.Name, route.CostUnits); err != nil {
		section.reportValidationError(fmt.Errorf("%w, "+
			"and every limit with `models` applies to a request whose model is unknown: "+
			"lower the cost, raise that capacity, or give the limit `routes`", err))
	}
}
