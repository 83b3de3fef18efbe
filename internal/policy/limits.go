package policy

import (
	"fmt"
	"slices"
)

// limitReader reads the limit lists of a policy whose routes have already been read.
type limitReader struct {
	policy           *Policy
	firstLimitByName map[string]Limit
}

func (r limitReader) readTiers(list value) []Tier {
	var tiers []Tier
	usedNames := map[string]bool{}
	for _, item := range list.readList(1, MaxTiers) {
		fields := item.readFields("name", "limits")
		name := fields.get("name").readUniqueName(usedNames)
		limits, items := r.readLimitsWithBase(fields.get("limits"))
		if len(tiers) > 0 {
			for i, item := range items {
				item.reportError(checkTierOrder(&tiers[len(tiers)-1], name, &limits[i]))
			}
		}
		tiers = append(tiers, Tier{Name: name, Limits: limits})
	}
	return tiers
}

func (r limitReader) readAnonymous(section value) []Limit {
	if !section.isPresent() {
		return slices.DeleteFunc(slices.Clone(r.policy.Tiers[0].Limits),
			func(l Limit) bool { return l.Per == PerTenant })
	}
	limits, items := r.readLimitsWithBase(section.readFields("limits").get("limits"))
	for i, item := range items {
		if limits[i].Per == PerTenant {
			item.reportErrorf("cannot be per tenant: a tenant's anonymous callers already share these limits, " +
				"and the per-tenant limits of its tier also apply to them")
		}
	}
	return limits
}

// readLimits returns the limits in list and, for error positions, the YAML value of each.
func (r limitReader) readLimits(list value) ([]Limit, []value) {
	items := list.readList(1, MaxLimits)
	limits := make([]Limit, len(items))
	usedNames := map[string]bool{}
	for i, item := range items {
		limits[i] = r.readLimit(item, usedNames)
		item.reportError(r.checkDefinition(limits[i]))
	}
	return limits, items
}

func (r limitReader) readLimitsWithBase(list value) ([]Limit, []value) {
	limits, items := r.readLimits(list)
	if !slices.ContainsFunc(limits, func(l Limit) bool { return l.Name == BaseLimit }) {
		list.reportErrorf("requires a limit named %q, which applies to every caller on every route", BaseLimit)
	}
	return limits, items
}

func (r limitReader) readLimit(item value, usedNames map[string]bool) Limit {
	fields := item.readFields("name", "capacity", "refill", "counts", "per", "routes", "models", "algorithm", "window",
		"zone", "observe")
	limit := Limit{
		Name:    fields.get("name").readUniqueName(usedNames),
		Counts:  Counts(fields.get("counts").readEnum(countsNames...)),
		Per:     Scope(fields.get("per").readEnum(scopeNames...)),
		Routes:  fields.get("routes").readStringSet(MaxRoutes, r.readRouteName),
		Models:  fields.get("models").readStringSet(maxModels, value.readModelName),
		Observe: fields.get("observe").readBool(),
	}
	limit.readAlgorithmSettings(fields)
	return limit
}

func (r limitReader) readRouteName(v value) string {
	name := v.readName()
	if route := r.policy.Route(name); route != nil {
		route.HasLimits = true
	} else {
		v.reportErrorf("there is no route named %q", name)
	}
	return name
}

// checkDefinition checks the constraints on BaseLimit, and that all limits with the same name have
// the same Per and Counts, because a caller's bucket state carries over between tiers.
func (r limitReader) checkDefinition(limit Limit) error {
	if limit.Name == BaseLimit && (limit.Per != PerPrincipal || len(limit.Routes)+len(limit.Models) > 0) {
		return fmt.Errorf("%q must be per principal, with no routes or models", BaseLimit)
	}
	if limit.Name == BaseLimit && limit.Observe {
		return fmt.Errorf("%q is always enforced: to test other values, observe them under another name", BaseLimit)
	}
	first, used := r.firstLimitByName[limit.Name]
	if !used {
		r.firstLimitByName[limit.Name] = limit
	} else if first.Per != limit.Per || first.Counts != limit.Counts {
		return fmt.Errorf("limit %q counts %s per %s here but %s per %s earlier: "+
			"limits with the same name must have the same counts and per",
			limit.Name, limit.Counts, limit.Per, first.Counts, first.Per)
	}
	return nil
}
