package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/model"
)

// realignWindows is the number of windows after a calendar offset change within which a fixed window is guaranteed to
// move to the new boundaries.
const realignWindows = 4

// AlgorithmsExact replays each customer's decisions against model.Customer. It needs no linearizability search,
// because timestamps order the decisions and balances break ties. ClusterTime validates the timestamps.
var AlgorithmsExact = Checker{
	Name:  "algorithms-exact",
	Claim: "Under each algorithm, every verdict, balance, retry time, delay and refund matches a reference model.",
	Check: func(h *history.History, f *Findings) {
		total := 0
		for _, customer := range h.Customers {
			comparedCount := compareWithModel(h, customer, f)
			if total += comparedCount; comparedCount == 0 {
				f.ReportInconclusive("no verdict of the %s could be compared", customer.Algorithm)
			}
		}
		f.Summary = fmt.Sprintf("%s of %s, and %s",
			formatCount(total, "verdict"), formatCount(len(h.Customers), "algorithm"),
			formatCount(len(h.Settlements), "settlement"))
	},
}

func compareWithModel(h *history.History, customer history.Customer, f *Findings) (comparedCount int) {
	decisions := h.ListCustomerDecisions(customer)
	if slices.ContainsFunc(decisions, func(d history.Decision) bool { return d.Verdict == nil }) {
		f.ReportInconclusive("the outcome of a request to the %s is unknown", customer.Algorithm)
		return 0
	}
	slices.SortFunc(decisions, func(a, b history.Decision) int {
		if a.Reserve || b.Reserve {
			// A refund can raise the balance within one timestamp. Reservations are sequential, so their start times
			// give the order.
			return cmp.Compare(a.Start, b.Start)
		}
		x, y := a.Verdict, b.Verdict
		return cmp.Or(cmp.Compare(x.DecidedAtMs, y.DecidedAtMs),
			cmp.Compare(y.RemainingMilliunits, x.RemainingMilliunits), cmp.Compare(y.Outcome, x.Outcome))
	})
	limit, settlements := model.Customer{Customer: customer}, groupSettlementsByID(h)
	for _, d := range decisions {
		v, aligned := d.Verdict, true
		if customer.Algorithm == history.FixedWindow {
			stableMs := realignWindows * customer.PeriodMs
			limit.CalendarOffsetMs, aligned = findCalendarOffset(h.CalendarSettings(), v.DecidedAtMs, stableMs)
		}
		if aligned {
			comparedCount++
			actual := model.Result{
				Allowed:        v.Allowed,
				RemainingMilli: v.RemainingMilliunits,
				RetryAfterMs:   v.RetryAfterMs,
				DelayMs:        v.DelayMs,
			}
			if expected := limit.Evaluate(v.DecidedAtMs, d.CostUnits); actual != expected {
				f.ReportViolation("%s: expected %+v, actual %+v, for %v", customer.Algorithm, expected, actual, d)
			}
		}
		if v.Allowed {
			limit.Admit(v.DecidedAtMs, d.CostUnits)
		}
		if v.Allowed && d.Reserve {
			compareSettlements(&limit, d, settlements[d.ID], f)
		}
	}
	return comparedCount
}

// findCalendarOffset returns the calendar offset at atMs, and whether it had been unchanged for stableMs. A new
// cluster has offset 0.
func findCalendarOffset(settings []history.CalendarSetting, atMs, stableMs int64) (offsetMs int64, isStable bool) {
	for i, s := range settings {
		if s.AtMs <= atMs {
			offsetMs, isStable = s.OffsetMs, s.AtMs+stableMs <= atMs || i == 0 && s.OffsetMs == 0
		}
	}
	return offsetMs, isStable
}

// AlgorithmsBounded sums the admitted units over intervals of the harness clock. It does not depend on the timestamps
// or balances that the cluster reports.
var AlgorithmsBounded = Checker{
	Name: "algorithms-bounded",
	Claim: "By the harness clock, no algorithm admitted more than its documented bound, " +
		"and the leaky bucket's delays enforced its rate.",
	Check: func(h *history.History, f *Findings) {
		total, settlements := 0, groupSettlementsByID(h)
		for _, customer := range h.Customers {
			var charges []bucketCharge
			for _, d := range h.ListCustomerDecisions(customer) {
				units := d.CostUnits
				// Refunded units may be spent again, and a cost above the reservation was never subject to admission.
				if settled := settlements[d.ID]; len(settled) > 0 {
					units = min(units, settled[0].CostUnits)
				}
				if d.Passed() {
					charges = append(charges, bucketCharge{d, float64(units)})
				}
			}
			if total += len(charges); len(charges) == 0 {
				f.ReportInconclusive("the %s admitted nothing", customer.Algorithm)
			} else if customer.IsBucket() {
				checkBucketBound(customer, charges, f)
			} else {
				checkWindowBound(customer, charges, int64(max(0, len(h.CalendarSettings())-1)), f)
			}
		}
		f.Summary = formatCount(total, "charge") + " of " + formatCount(len(h.Customers), "algorithm")
	},
}

func checkBucketBound(c history.Customer, charges []bucketCharge, f *Findings) {
	allowed := allowance{float64(c.CapacityUnits), float64(c.RefillUnits) * 1000 / float64(c.PeriodMs)}
	checkBound := func(verb string) {
		if excess, interval := findWorstInterval(charges, allowed); excess > epsilon {
			f.ReportViolation("the %s %s %.3f units too many between %.3fs and %.3fs",
				c.Algorithm, verb, excess, interval.Start.Seconds(), interval.End.Seconds())
		}
	}
	if checkBound("admitted"); c.Algorithm != history.LeakyBucket {
		return
	}
	// Shifted by their delays, requests may exceed the rate only by the cost of one request. The extra millisecond of
	// refill allows for delays being rounded up.
	largest := 0.0
	for i := range charges {
		delay := time.Duration(charges[i].Verdict.DelayMs) * time.Millisecond
		charges[i].Start += delay
		charges[i].End += delay
		largest = max(largest, charges[i].units)
	}
	allowed.capacity = largest + allowed.perSecond/1000
	checkBound("released")
}

// checkWindowBound checks every interval of 1, 2, 4 or 8 windows that starts when a request is sent. Each of the
// offsetChangeCount calendar corrections may start one extra fixed window.
func checkWindowBound(c history.Customer, charges []bucketCharge, offsetChangeCount int64, f *Findings) {
	slices.SortFunc(charges, func(a, b bucketCharge) int { return cmp.Compare(a.Start, b.Start) })
	for _, windows := range []int64{1, 2, 4, 8} {
		capacities := windows
		switch c.Algorithm {
		case history.SlidingCounter:
			capacities++
		case history.FixedWindow:
			capacities += 1 + offsetChangeCount
		}
		length := time.Duration(float64(windows*c.PeriodMs)*float64(time.Millisecond)*(1-clockDrift)) - timestampError
		for i, first := range charges {
			var units float64
			for j := i; j < len(charges) && charges[j].Start < first.Start+length; j++ {
				if charges[j].End < first.Start+length {
					units += charges[j].units
				}
			}
			if bound := capacities * c.CapacityUnits; units > float64(bound) {
				f.ReportViolation("the %s admitted %.0f units, above the bound of %d, in the %s from %.3fs",
					c.Algorithm, units, bound, formatCount(int(windows), "window"), first.Start.Seconds())
				return
			}
		}
	}
}
