package manifest

import (
	"fmt"
	"math/big"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// oracle is a reference token bucket model in exact rational arithmetic. It predicts the verdicts of a new
// caller.
type oracle struct {
	limits []*trackedLimit
	atMs   int64
	// unsupportedLimit is the name of a limit that is not a plain token bucket, or "" if the oracle models all
	// limits.
	unsupportedLimit string
}

type trackedLimit struct {
	*policy.Limit
	balance *big.Rat
}

// newOracle tracks the limits of the first tier that apply without a route or model.
func newOracle(p *policy.Policy) *oracle {
	o := &oracle{}
	for i := range p.Tiers[0].Limits {
		if limit := &p.Tiers[0].Limits[i]; limit.Applies("", "") && !limit.Observe {
			o.limits = append(o.limits, &trackedLimit{limit, newRat(limit.CapacityUnits)})
			if limit.Limit != (bucket.Limit{CapacityUnits: limit.CapacityUnits, Refill: limit.Refill}) {
				o.unsupportedLimit = limit.Name
			}
		}
	}
	return o
}

func newRat(n int64) *big.Rat { return big.NewRat(n, 1) }

func floorRat(r *big.Rat) *big.Int { return new(big.Int).Div(r.Num(), r.Denom()) }

func (l *trackedLimit) refillPerMs() *big.Rat { return big.NewRat(l.Refill.Units, l.Refill.PeriodMs) }

func (l *trackedLimit) computeCharge(costUnits int64) *big.Rat {
	if l.Counts == policy.CountsRequests {
		return newRat(1)
	}
	return newRat(costUnits)
}

// computeWaitMs returns the time until the balance covers costUnits, rounded up.
func (l *trackedLimit) computeWaitMs(costUnits int64) int64 {
	surplus := new(big.Rat).Sub(l.balance, l.computeCharge(costUnits))
	wait := floorRat(surplus.Quo(surplus, l.refillPerMs()))
	if wait.Neg(wait).Cmp(big.NewInt(bucket.MaxWaitMs)) > 0 {
		return bucket.MaxWaitMs
	}
	if wait.Sign() < 0 {
		return 0
	}
	return wait.Int64()
}

// findTightestLimit returns the cost limit with the smallest capacity or, if no limit counts cost, the request
// limit with the smallest capacity.
func (o *oracle) findTightestLimit() *trackedLimit {
	best := o.limits[0]
	for _, l := range o.limits {
		if l.Counts == policy.CountsCost && best.Counts != policy.CountsCost ||
			l.Counts == best.Counts && l.CapacityUnits < best.CapacityUnits {
			best = l
		}
	}
	return best
}

// checkVerdict advances the model, and returns an error if v differs from its prediction. Verdicts must be
// passed in ledger order.
func (o *oracle) checkVerdict(costUnits int64, v *client.Verdict) error {
	elapsed := newRat(v.DecidedAtMs - o.atMs)
	o.atMs = v.DecidedAtMs
	var waitMs int64
	for _, l := range o.limits {
		l.balance.Add(l.balance, new(big.Rat).Mul(elapsed, l.refillPerMs()))
		if l.balance.Cmp(newRat(l.CapacityUnits)) > 0 {
			l.balance = newRat(l.CapacityUnits)
		}
		waitMs = max(waitMs, l.computeWaitMs(costUnits))
	}
	remainingMilli := int64(-1)
	for _, l := range o.limits {
		if waitMs == 0 {
			l.balance.Sub(l.balance, l.computeCharge(costUnits))
		}
		if l.Name == v.Limit {
			remainingMilli = floorRat(new(big.Rat).Mul(l.balance, newRat(bucket.MilliPerUnit))).Int64()
		}
	}
	if v.Allowed != (waitMs == 0) || v.RetryAfterMs != waitMs || v.RemainingMilliunits != remainingMilli {
		return fmt.Errorf(
			"record %d has allowed=%t, %d milliunits left on %q and a wait of %d ms; expected %t, %d and %d",
			v.LedgerPosition, v.Allowed, v.RemainingMilliunits, v.Limit, v.RetryAfterMs, waitMs == 0, remainingMilli,
			waitMs,
		)
	}
	return nil
}
