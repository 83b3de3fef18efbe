package policy

import (
	"fmt"
	"slices"
)

// MaxCustomers is the maximum number of entries under `customers`.
const MaxCustomers = 2000

// Customer is a tenant or a principal with custom limits. Each limit replaces the tier's limit with
// the same name, or is added if the tier has none.
type Customer struct {
	TenantID string
	// PrincipalID is empty for a whole tenant.
	PrincipalID string
	Limits      []Limit
}

func (c *Customer) formatID() string {
	if c.PrincipalID == "" {
		return fmt.Sprintf("tenant %q", c.TenantID)
	}
	return fmt.Sprintf("tenant %q, principal %q", c.TenantID, c.PrincipalID)
}

func (r limitReader) readCustomers(list value) []Customer {
	var customers []Customer
	var itemsByCustomer [][]value
	usedNames, tenantLimits := map[string]bool{}, map[string][]Limit{}
	for _, item := range list.readList(0, MaxCustomers) {
		fields := item.readFields("tenant", "principal", "limits")
		customer := Customer{
			TenantID:    fields.get("tenant").readIdentifier(),
			PrincipalID: fields.get("principal").readStringOr("", value.readIdentifier),
		}
		if usedNames[customer.formatID()] {
			item.reportErrorf("%s is listed twice", customer.formatID())
		}
		usedNames[customer.formatID()] = true
		var items []value
		customer.Limits, items = r.readLimits(fields.get("limits"))
		for i, item := range items {
			if customer.PrincipalID != "" && customer.Limits[i].Per == PerTenant {
				item.reportErrorf("cannot be per tenant for one principal: list the tenant without a principal too")
			}
		}
		if customer.PrincipalID == "" {
			tenantLimits[customer.TenantID] = customer.Limits
		}
		customers, itemsByCustomer = append(customers, customer), append(itemsByCustomer, items)
	}
	for i, customer := range customers {
		for j, limit := range customer.Limits {
			if limit.Observe && r.isEnforcedByTierOrTenant(limit.Name, tenantLimits[customer.TenantID]) {
				itemsByCustomer[i][j].reportErrorf("observing %q would disable the enforced limit with that name: "+
					"observe it under another name",
					limit.Name)
			}
		}
	}
	return customers
}

// isEnforcedByTierOrTenant reports whether any tier, or tenantLimits, has an enforced limit with
// the given name.
func (r limitReader) isEnforcedByTierOrTenant(name string, tenantLimits []Limit) bool {
	enforces := func(limits []Limit) bool {
		return slices.ContainsFunc(limits, func(l Limit) bool { return l.Name == name && !l.Observe })
	}
	return enforces(tenantLimits) ||
		slices.ContainsFunc(r.policy.Tiers, func(t Tier) bool { return enforces(t.Limits) })
}
