package history

// Policy is the harness's representation of a policy, independent of the product's parser. Every tier has limits with
// the same names, in the same order.
type Policy struct {
	Version int64
	// Tiers[0] is the default tier, for callers without an entitlement.
	Tiers []Tier
}

// Tier is a named set of limits.
type Tier struct {
	Name   string
	Limits []Limit
}

// Limit is a token bucket that refills RefillUnits every RefillSeconds.
type Limit struct {
	Name                       string
	PerTenant, CountsRequests  bool
	CapacityUnits              int64
	RefillUnits, RefillSeconds int64
}

// FindTier returns the tier called name, or the default tier if there is none.
func (p *Policy) FindTier(name string) *Tier {
	for i := range p.Tiers {
		if p.Tiers[i].Name == name {
			return &p.Tiers[i]
		}
	}
	return &p.Tiers[0]
}

// ComputeCharge returns the units that the limit charges for r.
func (l Limit) ComputeCharge(r Request) int64 {
	if l.CountsRequests {
		return 1
	}
	return r.CostUnits
}

// Bucket identifies the state of one limit. Principal is empty for a per-tenant limit.
type Bucket struct {
	Tenant, Principal, Limit string
}

// SelectBucket returns the bucket that the limit charges for r.
func (l Limit) SelectBucket(r Request) Bucket {
	if l.PerTenant {
		return Bucket{Tenant: r.Tenant, Limit: l.Name}
	}
	return Bucket{Tenant: r.Tenant, Principal: r.Principal, Limit: l.Name}
}

func (b Bucket) String() string {
	if b.Principal == "" {
		return "limit " + b.Limit + " of " + b.Tenant
	}
	return "limit " + b.Limit + " of " + b.Tenant + "/" + b.Principal
}

// ListPossibleLimits returns every definition that the limit of b may have had during the run.
func (h *History) ListPossibleLimits(b Bucket) []Limit {
	policies, tiers := []*Policy{&h.Policy}, map[string]bool{"": true}
	for _, change := range h.Changes {
		if change.Policy != nil {
			policies = append(policies, change.Policy)
		} else if e := change.Entitlement; e.Tenant == b.Tenant && (e.Principal == "" || e.Principal == b.Principal) {
			tiers[e.Tier] = true
		}
	}
	var limits []Limit
	for _, policy := range policies {
		for tier := range tiers {
			for _, limit := range policy.FindTier(tier).Limits {
				if limit.Name == b.Limit {
					limits = append(limits, limit)
				}
			}
		}
	}
	return limits
}
