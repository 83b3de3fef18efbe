package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// Tenant is the state of one tenant. It is independent of other tenants' requests.
type Tenant struct {
	policy *history.Policy
	nowMs  int64
	// subjects is "" for the tenant itself, followed by its principals. tiers has the entitlement of each subject.
	// buckets is a matrix with a row per subject and a column per limit. A subject uses only the columns of its
	// scope.
	subjects []string
	tiers    []string
	buckets  []bucket
}

// NewTenant returns a tenant that has spent nothing and has no entitlements.
func NewTenant(policy *history.Policy, principals []string) Tenant {
	t := Tenant{policy: policy, subjects: append([]string{""}, principals...)}
	t.tiers = make([]string, len(t.subjects))
	for range t.subjects {
		for _, limit := range policy.Tiers[0].Limits {
			t.buckets = append(t.buckets, bucket{limitDefinition: newLimitDefinition(limit)})
		}
	}
	return t
}

// Equal reports whether t and other are the same state.
func (t Tenant) Equal(other Tenant) bool {
	return t.policy == other.policy && t.nowMs == other.nowMs &&
		slices.Equal(t.tiers, other.tiers) && slices.Equal(t.buckets, other.buckets)
}

// ApplyDecision returns the state after d, and whether d is valid in state t. A decision without a verdict is treated
// as admitted at an unknown time. A checker models it as uncharged by ordering it last.
func (t Tenant) ApplyDecision(d history.Decision) (Tenant, bool) {
	t.buckets = slices.Clone(t.buckets)
	charges := t.listCharges(d.Request)
	v := d.Verdict
	if v == nil {
		for _, c := range charges {
			c.lower.spent += c.cost
			c.untimedCharge += c.cost
		}
		return t, true
	}
	reported := slices.IndexFunc(charges, func(c charge) bool { return c.name == v.Limit })
	if reported < 0 || !t.advanceTime(v.DecidedAtMs) || v.PolicyVersion != t.policy.Version ||
		v.Tier != t.findTier(slices.Index(t.subjects, d.Principal)).Name {
		return t, false
	}
	if v.Allowed {
		return t, validateAdmission(charges, charges[reported], v)
	}
	return t, validateDenial(charges, charges[reported], v)
}

// validateAdmission charges every bucket. It reports whether each had capacity, and whether the limit that v names is
// the one that would admit the fewest further requests of this cost.
func validateAdmission(charges []charge, reported charge, v *api.Verdict) bool {
	furtherRequestCount := v.RemainingMilliunits * quantaPerMilli / reported.cost
	for _, c := range charges {
		c.lower.spent += c.cost
		c.upper.spent += c.cost
		if !c.narrowBounds(c.cost, c.capacity-furtherRequestCount*c.cost) {
			return false
		}
	}
	return v.RetryAfterMs == 0 && reported.observeBalance(v.RemainingMilliunits)
}

// validateDenial reports whether the limit that v names lacked capacity and has the longest wait.
func validateDenial(charges []charge, reported charge, v *api.Verdict) bool {
	if !reported.observeBalance(v.RemainingMilliunits) ||
		!reported.narrowBounds(reported.capacity-reported.cost+1, reported.upper.spent) {
		return false
	}
	for _, c := range charges {
		if v.RetryAfterMs < c.lower.computeWaitMs(c.cost, c.limitDefinition) {
			return false
		}
	}
	cost := reported.cost
	if reported.upper.spent > reported.capacity {
		cost += quantaPerMilli // Refilling down to the capacity may round off one milliunit.
	}
	return v.RetryAfterMs <= reported.upper.computeWaitMs(cost, reported.limitDefinition)
}

// ApplyChange returns the state after the admin write c, and whether c is valid in state t.
func (t Tenant) ApplyChange(c history.Change) (Tenant, bool) {
	t.buckets = slices.Clone(t.buckets)
	if c.AtMs != 0 && !t.advanceTime(c.AtMs) {
		return t, false
	}
	if c.Policy != nil {
		if c.Policy.Version <= t.policy.Version {
			return t, true // A retried policy write has no effect.
		}
		t.policy = c.Policy
	} else if subject := slices.Index(t.subjects, c.Entitlement.Principal); subject >= 0 {
		t.tiers = slices.Clone(t.tiers)
		t.tiers[subject] = c.Entitlement.Tier
	}
	for subject := range t.subjects {
		for i, limit := range t.findTier(subject).Limits {
			t.findBucket(subject, i).changeLimit(newLimitDefinition(limit), c.AtMs != 0)
		}
	}
	return t, true
}

func (t Tenant) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "at %d, policy %d", t.nowMs, t.policy.Version)
	for subject, name := range t.subjects {
		for i, limit := range t.findTier(subject).Limits {
			if b := t.findBucket(subject, i); limit.PerTenant == (subject == 0) {
				fmt.Fprintf(&text, "; %s %s (%s) has %d to %d", name, limit.Name, t.findTier(subject).Name,
					(b.capacity-b.upper.spent)/quantaPerMilli, (b.capacity-b.lower.spent)/quantaPerMilli)
			}
		}
	}
	return text.String()
}

// advanceTime sets cluster time to nowMs. It returns false if nowMs is in the past.
func (t *Tenant) advanceTime(nowMs int64) bool {
	if nowMs < t.nowMs {
		return false
	}
	if t.nowMs == 0 {
		// Before the first timestamp, any amount of time may have passed.
		t.nowMs = nowMs - 24*60*60*1000
	}
	for i := range t.buckets {
		t.buckets[i].advanceTime(nowMs - t.nowMs)
	}
	t.nowMs = nowMs
	return true
}

func (t Tenant) findTier(subject int) *history.Tier {
	if t.tiers[subject] == "" {
		subject = 0
	}
	return t.policy.FindTier(t.tiers[subject])
}

func (t Tenant) findBucket(subject, limit int) *bucket {
	return &t.buckets[subject*len(t.policy.Tiers[0].Limits)+limit]
}

// charge is the cost of a request for one limit, in quanta.
type charge struct {
	*bucket
	name string
	cost int64
}

func (t Tenant) listCharges(r history.Request) []charge {
	var charges []charge
	for i, limit := range t.policy.Tiers[0].Limits {
		subject := slices.Index(t.subjects, limit.SelectBucket(r).Principal)
		charges = append(charges, charge{t.findBucket(subject, i), limit.Name, limit.ComputeCharge(r) * quantaPerUnit})
	}
	return charges
}
