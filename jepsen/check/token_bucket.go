package check

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

const (
	// timestampError allows for timestamps being whole milliseconds, and clockDrift for the relative drift between
	// the harness clock and a node's clock.
	timestampError = time.Millisecond
	clockDrift     = 0.0005
	// epsilon is far below one milliunit and far above the floating-point error.
	epsilon = 1e-6
)

// NeverOverspent sums the units that each bucket admitted. It does not depend on the timestamps or balances that the
// cluster reports.
var NeverOverspent = Checker{
	Name:  "never-overspent",
	Claim: "Over every interval of the harness clock, no bucket admitted more than its capacity plus its refill.",
	Check: func(h *history.History, f *Findings) {
		admitted := 0
		for bucket, charges := range groupChargesByBucket(h) {
			charges = slices.DeleteFunc(charges, func(d bucketCharge) bool { return !d.Passed() })
			admitted += len(charges)
			_, largest := findAllowanceRange(h.ListPossibleLimits(bucket))
			if excess, interval := findWorstInterval(charges, largest); excess > epsilon {
				f.ReportViolation("%v admitted %.3f units too many between %.3fs and %.3fs",
					bucket, excess, interval.Start.Seconds(), interval.End.Seconds())
			}
		}
		f.SetExaminedCount(admitted, "charges")
	},
}

// NoWrongDenial reports a denial only if it is wrong under the most conservative assumptions: the smallest limit that
// the bucket ever had, and every charge that may have preceded the denial.
var NoWrongDenial = Checker{
	Name:  "no-wrong-denial",
	Claim: "No request got a 429 from a limit that had capacity for it at its decided_at_ms.",
	Check: func(h *history.History, f *Findings) {
		denials := 0
		for bucket, charges := range groupChargesByBucket(h) {
			smallest, _ := findAllowanceRange(h.ListPossibleLimits(bucket))
			var spent float64
			unknown := slices.DeleteFunc(slices.Clone(charges), func(d bucketCharge) bool { return d.Verdict != nil })
			charges = slices.DeleteFunc(charges, func(d bucketCharge) bool { return d.Verdict == nil })
			slices.SortFunc(charges, compareByTimestamp)
			for i, d := range charges {
				if i > 0 {
					elapsedMs := d.Verdict.DecidedAtMs - charges[i-1].Verdict.DecidedAtMs
					spent = max(0, spent-smallest.perSecond*float64(elapsedMs)/1000)
				}
				if d.Passed() {
					spent += d.units
				} else if d.Verdict.Limit == bucket.Limit {
					denials++
					// Each configuration change may round off a fraction of a milliunit.
					rounding := float64(len(h.Changes))/1000 + epsilon
					remainingUnits := smallest.capacity - spent - sumUnitsSentBy(unknown, d.End)
					if remainingUnits-rounding >= d.units {
						f.ReportViolation("%v had at least %.3f units, and denied %v",
							bucket, remainingUnits, d.Decision)
					}
				}
			}
		}
		f.SetExaminedCount(denials, "denials")
	},
}

// bucketCharge is a decision together with the units that it costs one bucket.
type bucketCharge struct {
	history.Decision
	units float64
}

func groupChargesByBucket(h *history.History) map[history.Bucket][]bucketCharge {
	charges := map[history.Bucket][]bucketCharge{}
	for _, d := range h.ListTierDecisions() {
		for _, limit := range h.Policy.Tiers[0].Limits {
			bucket := limit.SelectBucket(d.Request)
			charges[bucket] = append(charges[bucket], bucketCharge{d, float64(limit.ComputeCharge(d.Request))})
		}
	}
	return charges
}

func sumUnitsSentBy(charges []bucketCharge, instant time.Duration) (units float64) {
	for _, d := range charges {
		if d.Start <= instant {
			units += d.units
		}
	}
	return units
}

// compareByTimestamp orders charges by timestamp, with admissions before denials at equal timestamps.
func compareByTimestamp(a, b bucketCharge) int {
	return cmp.Or(cmp.Compare(a.Verdict.DecidedAtMs, b.Verdict.DecidedAtMs),
		cmp.Compare(b.Verdict.Outcome, a.Verdict.Outcome))
}

// allowance is a token bucket's capacity in units and its refill rate in units per second.
type allowance struct {
	capacity, perSecond float64
}

func findAllowanceRange(limits []history.Limit) (smallest, largest allowance) {
	smallest = allowance{math.Inf(1), math.Inf(1)}
	for _, l := range limits {
		capacity, rate := float64(l.CapacityUnits), float64(l.RefillUnits)/float64(l.RefillSeconds)
		smallest = allowance{min(smallest.capacity, capacity), min(smallest.perSecond, rate)}
		largest = allowance{max(largest.capacity, capacity), max(largest.perSecond, rate)}
	}
	return smallest, largest
}

// findWorstInterval returns the interval in which the charges that lie entirely within it exceed allowed by the most,
// and the excess in units. The excess is 0 if there is no such interval. It reorders charges.
func findWorstInterval(charges []bucketCharge, allowed allowance) (excess float64, interval history.Span) {
	rate := allowed.perSecond * (1 + clockDrift)
	starts := make([]time.Duration, len(charges))
	for i, d := range charges {
		starts[i] = d.Start
	}
	slices.Sort(starts)
	slices.SortFunc(charges, func(a, b bucketCharge) int { return cmp.Compare(a.End, b.End) })

	// The interval from starts[i] to the end of the current charge contains total-unitsBefore[i] units. bestStart[i]
	// is the index in [0, i] of the start time that maximizes the excess.
	var total float64
	var unitsBefore []float64
	var bestStart []int
	scoreStart := func(i int) float64 { return rate*starts[i].Seconds() - unitsBefore[i] }
	for _, d := range charges {
		previousCount := len(unitsBefore)
		for len(unitsBefore) < len(starts) && starts[len(unitsBefore)] <= d.End {
			unitsBefore, bestStart = append(unitsBefore, total), append(bestStart, 0)
		}
		total += d.units
		firstLaterIndex, _ := slices.BinarySearch(starts, d.Start+1)
		for i := firstLaterIndex; i < len(unitsBefore); i++ {
			unitsBefore[i] += d.units
		}
		for i := max(1, min(previousCount, firstLaterIndex)); i < len(unitsBefore); i++ {
			if bestStart[i] = bestStart[i-1]; scoreStart(i) > scoreStart(bestStart[i]) {
				bestStart[i] = i
			}
		}
		from := bestStart[len(bestStart)-1]
		candidateExcess := total + scoreStart(from) - rate*(d.End+timestampError).Seconds() - allowed.capacity
		if candidateExcess > excess {
			excess, interval = candidateExcess, history.Span{Start: starts[from], End: d.End}
		}
	}
	return excess, interval
}
