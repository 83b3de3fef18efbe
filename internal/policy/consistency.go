package policy

import (
	"fmt"
	"slices"
)

// checkTierOrder checks that moving a principal from the tier lower to the tier higherName cannot
// reduce its allowance. limit belongs to the higher tier, and lower must have an enforced limit
// that covers the same traffic and is no larger.
func checkTierOrder(lower *Tier, higherName string, limit *Limit) error {
	if limit.Observe {
		return nil
	}
	isBounded := false
	for i := range lower.Limits {
		lowerLimit := &lower.Limits[i]
		if lowerLimit.Observe {
			continue
		}
		if lowerLimit.Name == limit.Name && !lowerLimit.isNoLargerThan(limit) {
			return fmt.Errorf(
				"tier %q is more permissive than %q above it: limit %q has %s in the lower tier "+
					"but %s in the higher (list tiers from least to most privileged)",
				lower.Name,
				higherName,
				limit.Name,
				lowerLimit.formatAlgorithmSettings(),
				limit.formatAlgorithmSettings(),
			)
		}
		isBounded = isBounded || lowerLimit.coversTrafficOf(limit) && lowerLimit.isNoLargerThan(limit)
	}
	if !isBounded {
		return fmt.Errorf("tier %q is more permissive than %q above it: none of its limits is as strict as %q (%s); "+
			"add that limit to it, with the same routes and models and no larger values",
			lower.Name, higherName, limit.Name, limit.formatAlgorithmSettings())
	}
	return nil
}

func (l *Limit) isNoLargerThan(other *Limit) bool {
	return l.CapacityUnits <= other.CapacityUnits && !l.Rate().IsFasterThan(other.Rate())
}

// coversTrafficOf reports whether all of one principal's charges to a bucket of other are also
// charged to a single bucket of l. A cost limit covers a request limit because every request costs
// at least one unit.
func (l *Limit) coversTrafficOf(other *Limit) bool {
	return (l.Counts == other.Counts || l.Counts == CountsCost) &&
		(l.Per == other.Per || l.Per == PerPrincipal || l.Per == PerTenant) &&
		filterIncludes(l.Routes, other.Routes) && filterIncludes(l.Models, other.Models)
}

// filterIncludes reports whether outer matches every name that inner matches. An empty filter
// matches all names.
func filterIncludes(outer, inner []string) bool {
	if len(outer) == 0 || len(inner) == 0 {
		return len(outer) == 0
	}
	members := make(map[string]bool, len(outer))
	for _, name := range outer {
		members[name] = true
	}
	return !slices.ContainsFunc(inner, func(name string) bool { return !members[name] })
}

// checkCostFits returns an error if costUnits exceeds the capacity of an applicable limit in every
// tier. It assumes a request on route with an unknown model, at the given cluster level.
func (p *Policy) checkCostFits(level uint64, route string, costUnits int64) error {
	isTooSmall := func(l Limit) bool {
		return !l.Observe && l.Counts == CountsCost && l.CapacityUnits < costUnits && l.AppliesAtLevel(level, route, "")
	}
	var blocking Limit
	for _, tier := range p.Tiers {
		i := slices.IndexFunc(tier.Limits, isTooSmall)
		if i < 0 {
			return nil
		}
		blocking = tier.Limits[i]
	}
	return fmt.Errorf("a cost of %d fits in no tier: even in %q, limit %q has capacity %d",
		costUnits, p.Tiers[len(p.Tiers)-1].Name, blocking.Name, blocking.CapacityUnits)
}
