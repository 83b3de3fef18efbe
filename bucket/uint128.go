package bucket

import "math/bits"

// uint128 is an unsigned 128-bit integer. A product of milliunits and milliseconds needs up to 117
// bits, and math/big would allocate on every decision.
type uint128 struct{ hi, lo uint64 }

func toUint128(n int64) uint128 { return uint128{lo: uint64(n)} }

func multiply(a, b int64) uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return uint128{hi, lo}
}

func (w uint128) add(other uint128) uint128 {
	lo, carry := bits.Add64(w.lo, other.lo, 0)
	return uint128{w.hi + other.hi + carry, lo}
}

func (w uint128) subtract(other uint128) uint128 {
	lo, borrow := bits.Sub64(w.lo, other.lo, 0)
	return uint128{w.hi - other.hi - borrow, lo}
}

func (w uint128) less(other uint128) bool {
	return w.hi < other.hi || w.hi == other.hi && w.lo < other.lo
}

// divide requires that the quotient fits in 63 bits.
func (w uint128) divide(divisor int64) (quotient, remainder int64) {
	q, r := bits.Div64(w.hi, w.lo, uint64(divisor))
	return int64(q), int64(r)
}

// computeRefillMs returns steps divided by stepsPerMs, rounded up and capped at MaxWaitMs.
func computeRefillMs(steps uint128, stepsPerMs int64) int64 {
	if !steps.less(multiply(MaxWaitMs, stepsPerMs)) {
		return MaxWaitMs
	}
	ms, _ := steps.add(toUint128(stepsPerMs - 1)).divide(stepsPerMs)
	return ms
}
