package fsm_test

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

// generatedLimits holds a base limit and a per-tenant limit for each of two tiers, and
// optional base limit overrides for tenant a and its principal u.
type generatedLimits struct {
	tiers             [2][2]bucket.Limit
	tenant, principal *bucket.Limit
}

func drawLimit(t *rapid.T, capacityUnits, periodMs int64) bucket.Limit {
	limit := bucket.Limit{
		Algorithm:     bucket.Algorithm(rapid.IntRange(0, 4).Draw(t, "algorithm")),
		CapacityUnits: capacityUnits,
	}
	if limit.Algorithm.IsWindowed() {
		limit.WindowMs = periodMs
	} else {
		limit.Refill = bucket.Rate{Units: capacityUnits - rapid.Int64Range(0, 3).Draw(t, "slower"), PeriodMs: periodMs}
	}
	return limit
}

func drawLimits(t *rapid.T) (limits generatedLimits) {
	periods := rapid.SampledFrom([]int64{2000, 2000, 700, 9001})
	for limitIndex := range 2 {
		capacity, periodMs := rapid.Int64Range(5, 20).Draw(t, "capacity"), periods.Draw(t, "period")
		limits.tiers[0][limitIndex] = drawLimit(t, capacity, periodMs)
		limits.tiers[1][limitIndex] = drawLimit(t, capacity*3, periodMs)
	}
	for _, override := range []**bucket.Limit{&limits.tenant, &limits.principal} {
		if rapid.Bool().Draw(t, "own") {
			*override = new(drawLimit(t, rapid.Int64Range(5, 40).Draw(t, "capacity"), periods.Draw(t, "period")))
		}
	}
	return limits
}

func formatLimit(l bucket.Limit) string {
	text := fmt.Sprintf("algorithm: %s, capacity: %d, ", policy.AlgorithmName(l.Algorithm), l.CapacityUnits)
	if l.Algorithm.IsWindowed() {
		return text + fmt.Sprintf("window: %dms", l.WindowMs)
	}
	return text + fmt.Sprintf("refill: %d/%dms", l.Refill.Units, l.Refill.PeriodMs)
}

func (l *generatedLimits) formatPolicy() string {
	text := "tiers:\n"
	for tier, limits := range l.tiers {
		text += fmt.Sprintf(
			"  - {name: %s, limits: [{name: base, %s}, {name: tenant, per: tenant, %s}, "+
				"{name: watch, observe: true, capacity: 4, refill: 1/s}]}\n",
			tierNames[tier],
			formatLimit(limits[0]),
			formatLimit(limits[1]),
		)
	}
	text += "customers: ["
	if l.tenant != nil {
		text += fmt.Sprintf("{tenant: a, limits: [{name: base, %s}]}, ", formatLimit(*l.tenant))
	}
	if l.principal != nil {
		text += fmt.Sprintf("{tenant: a, principal: u, limits: [{name: base, %s}]}", formatLimit(*l.principal))
	}
	return text + "]\n"
}

// eagerModel is the reference implementation: each change updates every bucket
// immediately, and no bucket is deleted.
type eagerModel struct {
	limits   generatedLimits
	calendar bucket.Calendar
	entitled map[subjectID]int
	buckets  map[subjectID]bucket.State
}

// subjectID identifies a principal or, if isTenant is true, a tenant.
type subjectID struct {
	tenant, principal string
	isTenant          bool
}

func (e *eagerModel) findLimit(subject subjectID) (limit bucket.Limit) {
	tier := e.entitled[subjectID{tenant: subject.tenant, isTenant: true}]
	if entitledTier, ok := e.entitled[subject]; ok || subject.principal == "" {
		tier = entitledTier
	}
	switch {
	case subject.isTenant:
		limit = e.limits.tiers[tier][1]
	case subject.tenant == "a" && subject.principal == "u" && e.limits.principal != nil:
		limit = *e.limits.principal
	case subject.tenant == "a" && subject.principal != "" && e.limits.tenant != nil:
		limit = *e.limits.tenant
	default:
		limit = e.limits.tiers[tier][0]
	}
	if limit.Algorithm == bucket.FixedWindow {
		limit.Calendar = e.calendar
	}
	return limit
}

func (e *eagerModel) applyChange(nowMs int64, edit func()) {
	before := eagerModel{limits: e.limits, calendar: e.calendar, entitled: maps.Clone(e.entitled)}
	edit()
	for subject, state := range e.buckets {
		if from, to := before.findLimit(subject), e.findLimit(subject); from != to {
			e.buckets[subject] = bucket.ChangeLimit(state, from, to, nowMs)
		}
	}
}

func (e *eagerModel) decideRequest(
	tenant, principal string,
	nowMs, cost int64,
) (verdicts map[string]bucket.Verdict, allowed bool) {
	principalID, tenantID := subjectID{tenant: tenant, principal: principal}, subjectID{tenant: tenant, isTenant: true}
	principalState, principalVerdict := bucket.TryCharge(e.buckets[principalID], e.findLimit(principalID), nowMs, cost)
	tenantState, tenantVerdict := bucket.TryCharge(e.buckets[tenantID], e.findLimit(tenantID), nowMs, cost)
	if allowed = principalVerdict.Allowed && tenantVerdict.Allowed; allowed {
		e.buckets[principalID], e.buckets[tenantID] = principalState, tenantState
	} else {
		principalVerdict.DelayMs, tenantVerdict.DelayMs = 0, 0
	}
	return map[string]bucket.Verdict{"base": principalVerdict, "tenant": tenantVerdict}, allowed
}

// Changes reach buckets lazily, through the sweep or the next request. The
// results must equal those of applying each change immediately.
func TestLazyLimitChangesMatchEagerModel(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		model := eagerModel{limits: drawLimits(t), entitled: map[subjectID]int{}, buckets: map[subjectID]bucket.State{}}
		r := newReplicaWithPolicy(t, model.limits.formatPolicy())
		// Unrelated buckets make one sweep pass span several steps.
		for i := range rapid.SampledFrom([]int{0, 600}).Draw(t, "unrelated buckets") {
			r.expectStatus(newRequest(fmt.Sprint(i), "u", "r", 5), fsm.Passed)
		}
		var importID string
		var staged map[subjectID]int
		for step := range 200 {
			r.nowMs += rapid.SampledFrom([]int64{0, 0, 1, 3, 7, 19, 50, 400}).Draw(t, "gap")
			tenant, principal := tenants.Draw(t, "tenant"), principals.Draw(t, "principal")
			action := rapid.IntRange(0, 49).Draw(t, "action")
			subject, tier := subjectID{tenant, principal, principal == ""}, action%2
			switch {
			case action == 49:
				r.restart()
			case action >= 47:
				model.applyChange(r.nowMs, func() { model.limits = drawLimits(t) })
				r.mustChange(r.newPolicyChange(model.limits.formatPolicy()))
			case action >= 45:
				if offsetMs := rapid.Int64Range(-3000, 3000).Draw(t, "offset"); offsetMs != r.offsetMs {
					model.applyChange(r.nowMs, func() { model.calendar = model.calendar.WithOffset(offsetMs, r.nowMs) })
					r.offsetMs = offsetMs
					r.apply()
				}
			case action >= 35 && staged == nil:
				importID = fmt.Sprint(step)
				if r.submitChange(newImportChange(fsm.BeginImport, importID)).Status == fsm.Done {
					staged = map[subjectID]int{}
				}
			case action == 44:
				staged = nil
				r.mustChange(newImportChange(fsm.AbortImport, importID))
			case action >= 41:
				model.applyChange(r.nowMs, func() { maps.Copy(model.entitled, staged) })
				staged = nil
				r.mustChange(newImportChange(fsm.CommitImport, importID))
			case action >= 35:
				staged[subject] = tier
				r.mustChange(
					newImportChange(fsm.StageImport, importID,
						fsm.Entitlement{TenantID: tenant, PrincipalID: principal, Tier: tierNames[tier]}),
				)
			case action >= 32:
				model.applyChange(r.nowMs, func() { delete(model.entitled, subject) })
				r.mustChange(newRemovalChange(tenant, principal))
			case action >= 24:
				model.applyChange(r.nowMs, func() { model.entitled[subject] = tier })
				r.mustChange(newEntitlementChange(tenant, principal, tierNames[tier]))
			default:
				cost := rapid.Int64Range(1, 5).Draw(t, "cost")
				actual := r.submit(newRequest(tenant, principal, fmt.Sprint(step), cost))
				verdicts, allowed := model.decideRequest(tenant, principal, r.nowMs, cost)
				principalVerdict, tenantVerdict := verdicts["base"], verdicts["tenant"]
				if actual.Allowed != allowed || actual.RemainingMilli != verdicts[actual.Label.Limit].RemainingMilli ||
					actual.RetryAfterMs != max(principalVerdict.RetryAfterMs, tenantVerdict.RetryAfterMs) ||
					actual.DelayMs != max(principalVerdict.DelayMs, tenantVerdict.DelayMs) {
					t.Fatalf("step %d: actual %+v of %s, expected %+v", step, actual.Verdict, actual.Label.Limit,
						verdicts)
				}
			}
			if actual := r.state.Summary().Entitlements; actual != len(model.entitled) {
				t.Fatalf("step %d: %d entitlements, expected %d", step, actual, len(model.entitled))
			}
		}
	})
}
