package fsm

import (
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// pendingCharge is the cost of the current request against one limit. It is evaluated on a copy of
// the bucket, and stored only if every enforced limit allows the request.
type pendingCharge struct {
	limit     *compiledLimit
	costUnits int64
	bucket    loadedBucket
	verdict   bucket.Verdict
}

// chargeEvaluation summarizes the enforced charges of a request.
type chargeEvaluation struct {
	// binding is the most restrictive charge. It determines the verdict.
	binding                   *pendingCharge
	delayMs                   int64
	newBuckets, newLogEntries int
}

// collectCharges fills s.charges with the limits and rules that apply to request. If the cost
// exceeds the capacity of one of them, it returns that limit.
func (s *State) collectCharges(request *Request, caller *callerIdentity, limits []*compiledLimit) *compiledLimit {
	s.charges, s.ruleCharges = s.charges[:0], s.ruleCharges[:0]
	for _, limit := range limits {
		applies := limit.AppliesAtLevel(s.view.Level, request.Route, request.Model)
		if applies && !s.addCharge(request, caller, limit, deriveBucketKey(request, limit)) {
			return limit
		}
	}
	if len(request.RuleMatches) > ruleMatchesHeaderBytes {
		return s.collectRuleCharges(request, caller, limits[0].label.Tier, false)
	}
	return nil
}

// addCharge loads the bucket under key and appends a charge for it. It returns false if the cost
// exceeds the capacity of limit, unless limit is observe-only or belongs to a restriction, which
// will expire.
func (s *State) addCharge(request *Request, caller *callerIdentity, limit *compiledLimit, key table.Key) bool {
	costUnits := request.CostUnits
	if limit.Counts == policy.CountsRequests {
		costUnits = 1
	}
	if costUnits > limit.CapacityUnits && !limit.Observe && limit.expiresAtMs == 0 {
		return false
	}
	// Every field is overwritten before it is read, so a reused element is not cleared.
	s.charges = slices.Grow(s.charges, 1)[:len(s.charges)+1]
	charge := &s.charges[len(s.charges)-1]
	charge.limit, charge.costUnits = limit, costUnits
	s.loadBucket(&charge.bucket, key, caller, limit.definition)
	return true
}

// evaluateCharges computes the verdict of every charge without modifying any table. Observe-only
// limits do not affect the result; those that would deny are listed in s.wouldDeny.
func (s *State) evaluateCharges() (evaluation chargeEvaluation) {
	s.wouldDeny = s.wouldDeny[:0]
	for i := range s.charges {
		charge := &s.charges[i]
		if charge.verdict = (bucket.Verdict{}); charge.fitsCapacity() {
			charge.verdict = charge.tryCharge(s.timestamp.ClusterMs)
		}
		if charge.limit.Observe {
			s.recordObservedDenial(charge)
			continue
		}
		if charge.limit.Per == policy.PerHold && !s.evaluateHold(i) {
			continue
		}
		if charge.limit.expiresAtMs != 0 {
			charge.capRetryAtExpiry(s.timestamp.ClusterMs)
		}
		if !charge.limit.Per.IsRuleScope() {
			if evaluation.newLogEntries += charge.bucket.addedLogEntries(); !charge.bucket.isStored {
				evaluation.newBuckets++
			}
		}
		evaluation.delayMs = max(evaluation.delayMs, charge.verdict.DelayMs)
		if evaluation.binding == nil || charge.isMoreRestrictive(evaluation.binding) {
			evaluation.binding = charge
		}
	}
	return evaluation
}

func (s *State) recordObservedDenial(charge *pendingCharge) {
	if charge.verdict.Allowed {
		return
	}
	if len(s.wouldDeny) > 0 {
		s.wouldDeny = append(s.wouldDeny, ',')
	}
	s.wouldDeny = append(s.wouldDeny, charge.limit.Name...)
}

// isMoreRestrictive reports whether c has a longer retry delay than other or, if both allow the
// request, whether c would admit fewer further requests of the same cost.
func (c *pendingCharge) isMoreRestrictive(other *pendingCharge) bool {
	if !c.verdict.Allowed || !other.verdict.Allowed {
		return c.verdict.RetryAfterMs > other.verdict.RetryAfterMs
	}
	return c.remainingRequestCount() < other.remainingRequestCount()
}

// tryCharge charges the cost to the working copy of the bucket, if its balance covers the cost.
func (c *pendingCharge) tryCharge(nowMs int64) bucket.Verdict {
	return c.bucket.state.TryCharge(&c.bucket.definition.limit, nowMs, c.costUnits)
}

// toVerdict returns the verdict of a request for which c is the binding charge.
func (c *pendingCharge) toVerdict(nowMs int64) Verdict {
	return Verdict{
		Allowed: c.verdict.Allowed, DecidedAtMs: nowMs, Label: c.limit.label,
		RemainingMilli: c.verdict.RemainingMilli, RetryAfterMs: c.verdict.RetryAfterMs,
	}
}

func (c *pendingCharge) fitsCapacity() bool { return c.costUnits <= c.limit.CapacityUnits }

func (c *pendingCharge) remainingRequestCount() int64 {
	return c.verdict.RemainingMilli / c.costMilli()
}

func (c *pendingCharge) costMilli() int64 { return c.costUnits * bucket.MilliPerUnit }

// finalizeCharges stores all charges if shouldCommit is true and none otherwise, and returns the
// balance of the base limit. An observe-only limit is not charged for a request that it would have
// denied.
func (s *State) finalizeCharges(shouldCommit, isReservation bool) (baseRemainingMilli int64) {
	for i := range s.charges {
		charge := &s.charges[i]
		remainingMilli := charge.verdict.RemainingMilli
		switch {
		case charge.verdict.Allowed && shouldCommit:
			if isReservation && charge.needsSettlement() {
				charge.bucket.totals.enable(s.recordCount)
				charge.bucket.totals.openReservations++
			}
			charge.bucket.totals.addCharge(charge.costMilli())
			s.storeBucket(&charge.bucket)
		case charge.verdict.Allowed:
			remainingMilli += charge.costMilli()
		case charge.bucket.isStored && charge.bucket.isDefinitionChanged():
			// The reported retry delay assumes this caller's limit, so store that limit even if the bucket is
			// shared with a caller on another tier.
			s.storeBucket(&charge.bucket)
		}
		if charge.limit.Name == policy.BaseLimit {
			baseRemainingMilli = remainingMilli
		}
	}
	return baseRemainingMilli
}

// needsSettlement reports whether settling a reservation at its actual cost adjusts this charge.
func (c *pendingCharge) needsSettlement() bool {
	return c.verdict.Allowed && c.limit.Counts == policy.CountsCost
}
