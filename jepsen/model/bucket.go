package model

import "github.com/quorumgate/quorumgate/jepsen/history"

const (
	// CommonPeriodSeconds must be a multiple of every limit's refill period.
	CommonPeriodSeconds = 21

	// A quantum is the model's smallest amount. Every refill rate is a whole number of quanta per millisecond.
	quantaPerMilli = CommonPeriodSeconds * 1000
	quantaPerUnit  = quantaPerMilli * 1000
)

// limitDefinition is a limit's capacity in quanta and its rate in quanta per millisecond.
type limitDefinition struct {
	capacity, rate int64
}

func newLimitDefinition(l history.Limit) limitDefinition {
	if CommonPeriodSeconds%l.RefillSeconds != 0 {
		panic("model: a refill period does not divide CommonPeriodSeconds")
	}
	return limitDefinition{l.CapacityUnits * quantaPerUnit, l.RefillUnits * quantaPerUnit / (l.RefillSeconds * 1000)}
}

// bound is a lower or upper bound on a bucket's spent amount, in quanta.
type bound struct {
	spent int64
	// excessRate is the refill rate for the part of spent that exceeds the capacity.
	excessRate int64
}

// computeSpentAfter returns the amount still spent after ms milliseconds, rounded up.
func (b bound) computeSpentAfter(ms int64, limit limitDefinition) int64 {
	excess := b.spent - limit.capacity
	if excess <= 0 {
		return max(0, b.spent-ms*limit.rate)
	}
	unused := ms*b.excessRate - excess
	if unused <= 0 {
		return limit.capacity - unused
	}
	// The remaining time refills at the limit's rate. Dividing in two steps keeps the product within 64 bits.
	refilled := unused/b.excessRate*limit.rate + unused%b.excessRate*limit.rate/b.excessRate
	return max(0, limit.capacity-refilled)
}

// computeWaitMs returns the shortest wait after which cost fits.
func (b bound) computeWaitMs(cost int64, limit limitDefinition) int64 {
	low, high := int64(0), b.spent/limit.rate+1
	for low < high {
		if middle := (low + high) / 2; b.computeSpentAfter(middle, limit)+cost <= limit.capacity {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// bucket tracks the interval [lower.spent, upper.spent] that contains the true spent amount.
type bucket struct {
	limitDefinition
	lower, upper bound
	// These fields summarize the operations without a timestamp since the last operation with one: their total
	// charge, and the range of refill rates that they set.
	untimedCharge    int64
	minRate, maxRate int64
}

// advanceTime refills both bounds for ms milliseconds. If the rate changed at an unknown time, lower refills at
// maxRate and upper at minRate. An untimed charge may have happened last, so upper gets it after the refill.
func (b *bucket) advanceTime(ms int64) {
	if b.maxRate != 0 {
		b.lower.spent = max(0, b.lower.spent-ms*b.maxRate)
		b.upper.spent = max(0, b.upper.spent-ms*b.minRate)
	} else {
		hadExcess := b.upper.spent > b.capacity
		b.lower.spent = b.lower.computeSpentAfter(ms, b.limitDefinition)
		b.upper.spent = b.upper.computeSpentAfter(ms, b.limitDefinition)
		if hadExcess && b.upper.spent <= b.capacity {
			// The rate changes when spent falls to the capacity, which may round off one milliunit.
			b.upper.spent = min(b.capacity, b.upper.spent+quantaPerMilli)
		}
	}
	b.upper.spent += b.untimedCharge
	b.untimedCharge, b.minRate, b.maxRate = 0, 0, 0
}

// changeLimit switches to newLimit. The change takes effect now if hasTimestamp is set, and otherwise at an unknown
// instant before the next advanceTime call ends.
func (b *bucket) changeLimit(newLimit limitDefinition, hasTimestamp bool) {
	if newLimit == b.limitDefinition {
		return
	}
	fast, slow := max(b.rate, newLimit.rate), max(b.rate, newLimit.rate)
	if b.upper.spent > b.capacity {
		fast = max(fast, b.lower.excessRate)
	}
	if hasTimestamp && b.lower.spent > b.capacity {
		slow = max(slow, b.upper.excessRate)
	}
	if !hasTimestamp {
		if b.maxRate == 0 {
			b.minRate = b.rate
		}
		b.minRate, b.maxRate = min(b.minRate, newLimit.rate), max(b.maxRate, fast)
	}
	b.limitDefinition, b.lower.excessRate, b.upper.excessRate = newLimit, fast, slow
	b.upper.spent += quantaPerMilli
}

// narrowBounds intersects the bounds with [low, high], and reports whether the result is non-empty.
func (b *bucket) narrowBounds(low, high int64) bool {
	b.lower.spent, b.upper.spent = max(b.lower.spent, low), min(b.upper.spent, high)
	return b.lower.spent <= b.upper.spent
}

// observeBalance narrows the bounds to match a verdict's balance, which is rounded down and never negative. It
// reports whether the balance is possible.
func (b *bucket) observeBalance(remainingMilli int64) bool {
	high := b.capacity - remainingMilli*quantaPerMilli
	if remainingMilli == 0 {
		return b.narrowBounds(high-quantaPerMilli+1, b.upper.spent)
	}
	return b.narrowBounds(high-quantaPerMilli+1, high)
}
