package tuning

import (
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
)

// windowSteps is the number of sub-intervals in a sliding window.
const windowSteps = 12

// PeakAnalyzer finds each principal's peak usage in a sliding window.
type PeakAnalyzer struct {
	period          Period
	windowMs        int64
	includeDenied   bool
	policy          recordedPolicy
	decisionRange   DecisionRange
	tiers           map[string]*tierUsage
	anonymousCount  uint64
	hasReservations bool
}

type tierUsage struct {
	principals       map[fsm.Digest]*principalUsage
	largestCostUnits int64
	// activeCount counts the distinct principals in the fixed window with the index window.
	window                      int64
	activeCount, maxActiveCount int
}

type principalUsage struct {
	step           int64
	cost, requests slidingSum
	wasDenied      bool
}

// slidingSum is a ring buffer of the usage in each step of the latest window, with its sum and the peak of
// that sum.
type slidingSum struct {
	steps     [windowSteps]int64
	sum, peak int64
}

func (s *slidingSum) add(lastStep, step, amount int64) {
	for expiredStep := max(lastStep, step-windowSteps) + 1; expiredStep <= step; expiredStep++ {
		s.sum -= s.steps[expiredStep%windowSteps]
		s.steps[expiredStep%windowSteps] = 0
	}
	// Cap the sum at the largest valid limit, which also prevents overflow.
	amount = min(amount, bucket.MaxUnits-s.sum)
	s.steps[step%windowSteps] += amount
	s.sum += amount
	s.peak = max(s.peak, s.sum)
}

// NewPeakAnalyzer returns an analyzer that counts admitted requests, and also denied requests if includeDenied
// is true.
func NewPeakAnalyzer(period Period, windowMs int64, includeDenied bool) *PeakAnalyzer {
	return &PeakAnalyzer{
		period:        period,
		windowMs:      windowMs,
		includeDenied: includeDenied,
		tiers:         map[string]*tierUsage{},
	}
}

// AddRecord adds the next ledger record. isPolicyCopy is true for a copy of a policy that precedes the
// exported range.
func (a *PeakAnalyzer) AddRecord(r *fsm.Record, isPolicyCopy bool) error {
	decision := &r.Decision
	switch {
	case a.period.endsBefore(r) && !isPolicyCopy:
	case r.Change != nil:
		_, err := a.policy.applyRecord(r)
		return err
	case !a.period.contains(r), decision.Replayed, decision.Request.Kind == fsm.Settle, decision.Request.CostUnits == 0:
	case decision.Request.IsAnonymous():
		a.anonymousCount++
	default:
		a.decisionRange.addRecord(r)
		a.addDecision(decision, r.ClusterMs)
		return a.policy.checkVersion(r)
	}
	return nil
}

func (a *PeakAnalyzer) addDecision(decision *fsm.Decision, atMs int64) {
	tier := a.tiers[decision.Verdict.Label.Tier]
	if tier == nil {
		tier = &tierUsage{principals: map[fsm.Digest]*principalUsage{}}
		a.tiers[decision.Verdict.Label.Tier] = tier
	}
	usage := tier.principals[decision.Request.Scope]
	if usage == nil {
		usage = &principalUsage{}
		tier.principals[decision.Request.Scope] = usage
	}
	usage.wasDenied = usage.wasDenied || !decision.Verdict.Allowed
	if !decision.Verdict.Allowed && !a.includeDenied {
		return
	}
	step := atMs * windowSteps / a.windowMs
	if window := step / windowSteps; window != tier.window {
		tier.window, tier.activeCount = window, 0
	}
	if usage.requests.peak == 0 || usage.step/windowSteps != tier.window {
		tier.activeCount++
		tier.maxActiveCount = max(tier.maxActiveCount, tier.activeCount)
	}
	usage.cost.add(usage.step, step, decision.Request.CostUnits)
	usage.requests.add(usage.step, step, 1)
	usage.step = step
	tier.largestCostUnits = max(tier.largestCostUnits, decision.Request.CostUnits)
	a.hasReservations = a.hasReservations || decision.Request.Kind == fsm.Reserve
}

// TierPeaks describes the peak usage of one tier's principals.
type TierPeaks struct {
	Tier       string `json:"tier"`
	Principals int    `json:"principals"`
	// Denied counts the principals that were denied at least once. MostActive is the maximum number of
	// principals in one window.
	Denied           int         `json:"denied_principals"`
	MostActive       int         `json:"most_active"`
	LargestCostUnits int64       `json:"largest_cost_units"`
	Cost             Percentiles `json:"cost_units"`
	Requests         Percentiles `json:"requests"`
}

// Percentiles use the nearest-rank method, so each value is the peak of an actual principal.
type Percentiles struct {
	P50 int64 `json:"p50"`
	P90 int64 `json:"p90"`
	P99 int64 `json:"p99"`
	Max int64 `json:"max"`
}

func computePercentiles(peaks []int64) Percentiles {
	if len(peaks) == 0 {
		return Percentiles{}
	}
	slices.Sort(peaks)
	valueAt := func(percent int) int64 { return peaks[(len(peaks)*percent+99)/100-1] }
	return Percentiles{valueAt(50), valueAt(90), valueAt(99), valueAt(100)}
}

func (a *PeakAnalyzer) computeTierPeaks(name string) TierPeaks {
	tier := a.tiers[name]
	if tier == nil {
		return TierPeaks{Tier: name}
	}
	peaks := TierPeaks{
		Tier:             name,
		Principals:       len(tier.principals),
		MostActive:       tier.maxActiveCount,
		LargestCostUnits: tier.largestCostUnits,
	}
	var costs, requests []int64
	for _, usage := range tier.principals {
		if usage.requests.peak > 0 {
			costs, requests = append(costs, usage.cost.peak), append(requests, usage.requests.peak)
		}
		if usage.wasDenied {
			peaks.Denied++
		}
	}
	peaks.Cost, peaks.Requests = computePercentiles(costs), computePercentiles(requests)
	return peaks
}
