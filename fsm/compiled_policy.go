package fsm

import (
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// maxCustomerCacheEntries is the maximum size of compiledPolicy.customerCache.
const maxCustomerCacheEntries = 1 << 14

// compiledPolicy is a policy and a calendar, indexed for decisions. Only its caches are mutable,
// and snapshots do not read them.
type compiledPolicy struct {
	signed      *policy.Signed
	ref         PolicyRef
	calendar    bucket.Calendar
	tierIndexes map[string]int
	// customers is keyed by a tenant's digest or a principal's scope.
	customers map[table.Key]*policy.Customer

	// tierCache and customerCache memoize selectLimits, for callers without and with customer overrides
	// respectively.
	tierCache     [][]*compiledLimit
	customerCache map[limitSelector][]*compiledLimit
}

// limitSelector holds every input that determines a caller's limits.
type limitSelector struct {
	// tier and tenantTier are indexes into the policy's tiers. For an anonymous caller, tier is the
	// number of tiers.
	tier, tenantTier  int
	tenant, principal *policy.Customer
}

// compiledLimit is a policy limit with the values that each decision needs precomputed.
type compiledLimit struct {
	*policy.Limit
	nameDigest Digest
	definition *limitDefinition
	label      *Label
	// expiresAtMs is set for the counter and hold of a restriction.
	expiresAtMs int64
}

// deriveKey returns the key of the limit's bucket for subject, which is a caller or a rule key.
func (l *compiledLimit) deriveKey(subject *table.Key) table.Key {
	return combineKeys(subject, l.nameDigest.key())
}

func compilePolicy(signed *policy.Signed, receipt Digest, calendar bucket.Calendar) *compiledPolicy {
	p := &compiledPolicy{
		signed:        signed,
		ref:           PolicyRef{Version: signed.Version, SHA256: signed.SHA256, Receipt: receipt},
		calendar:      calendar,
		tierIndexes:   make(map[string]int, len(signed.Tiers)),
		customers:     make(map[table.Key]*policy.Customer, len(signed.Customers)),
		tierCache:     make([][]*compiledLimit, (len(signed.Tiers)+1)*len(signed.Tiers)),
		customerCache: map[limitSelector][]*compiledLimit{},
	}
	for i, tier := range signed.Tiers {
		p.tierIndexes[tier.Name] = i
	}
	for i := range signed.Customers {
		c := &signed.Customers[i]
		p.customers[deriveSubjectKey(c.TenantID, c.PrincipalID)] = c
	}
	return p
}

func (p *compiledPolicy) usesCalendar() bool {
	for limit := range p.signed.Limits() {
		if limit.Algorithm == bucket.FixedWindow {
			return true
		}
	}
	return false
}

// selectLimits returns the limits of caller. principalTier and tenantTier are the tiers that the
// principal and the tenant are entitled to; each is empty if there is no entitlement.
func (p *compiledPolicy) selectLimits(caller *callerIdentity, principalTier, tenantTier string) []*compiledLimit {
	var selector limitSelector
	if tenantTier != "" {
		selector.tenantTier = p.tierIndexes[tenantTier]
	}
	switch {
	case caller.isAnonymous:
		selector.tier = len(p.tierIndexes)
	case principalTier != "":
		selector.tier = p.tierIndexes[principalTier]
	default:
		selector.tier = selector.tenantTier
	}
	if len(p.customers) > 0 {
		selector.tenant, selector.principal = p.customers[caller.tenant], p.customers[caller.scope]
	}
	if selector.tenant == nil && selector.principal == nil {
		cached := &p.tierCache[selector.tier*len(p.tierIndexes)+selector.tenantTier]
		if *cached == nil {
			*cached = p.mergeLimits(selector)
		}
		return *cached
	}
	limits := p.customerCache[selector]
	if limits == nil {
		if len(p.customerCache) >= maxCustomerCacheEntries {
			clear(p.customerCache)
		}
		limits = p.mergeLimits(selector)
		p.customerCache[selector] = limits
	}
	return limits
}

// mergeLimits combines the limits of the caller's tier with the per-tenant limits of the tenant's
// tier. It then overrides them by name with the customer limits of the tenant, followed by those of
// the principal.
func (p *compiledPolicy) mergeLimits(selector limitSelector) (merged []*compiledLimit) {
	tiers := p.signed.Tiers
	anonymous := selector.tier == len(tiers)
	tier := policy.Tier{Name: tiers[0].Name, Limits: p.signed.Anonymous}
	if !anonymous {
		tier = tiers[selector.tier]
	}
	overlay := func(limits []policy.Limit, includePerTenant, includeOthers bool) {
		for i := range limits {
			limit := &limits[i]
			isPerTenant := limit.Per == policy.PerTenant
			if isPerTenant && includePerTenant || !isPerTenant && includeOthers {
				merged = slices.DeleteFunc(merged, func(l *compiledLimit) bool { return l.Name == limit.Name })
				merged = append(merged, p.compileLimit(tier.Name, limit))
			}
		}
	}
	overlay(tier.Limits, false, true)
	overlay(tiers[selector.tenantTier].Limits, true, false)
	if selector.tenant != nil {
		overlay(selector.tenant.Limits, true, !anonymous)
	}
	if selector.principal != nil {
		overlay(selector.principal.Limits, false, true)
	}
	return merged
}

func (p *compiledPolicy) compileLimit(tierName string, limit *policy.Limit) *compiledLimit {
	allowance := limit.Limit
	if allowance.Algorithm == bucket.FixedWindow {
		allowance.Calendar = p.calendar
	}
	return &compiledLimit{
		Limit:      limit,
		nameDigest: ComputeDigest(limit.Name),
		definition: newLimitDefinition(limit.Name, limit.Per, allowance),
		label: &Label{
			Policy: p.ref, IdempotencyWindowMs: p.signed.IdempotencyWindowMs,
			Tier: tierName, Limit: limit.Name, CapacityUnits: limit.CapacityUnits, FullRefillMs: limit.FullRefillMs(),
		},
	}
}
