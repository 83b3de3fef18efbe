package model

import "github.com/quorumgate/quorumgate/jepsen/history"

// Result is the part of a verdict that a limit's algorithm determines.
type Result struct {
	Allowed                               bool
	RemainingMilli, RetryAfterMs, DelayMs int64
}

// Customer is a brute-force model of one constant limit. It stores every admission, computes the spent units from
// that list, and finds a wait time by testing each millisecond.
type Customer struct {
	history.Customer
	// CalendarOffsetMs aligns a fixed window.
	CalendarOffsetMs int64

	admitted []admission
}

type admission struct {
	atMs, units int64
	// drainedAtTick is when a bucket has refilled this admission, in ticks of 1/RefillUnits ms.
	drainedAtTick int64
}

// Evaluate returns the result of a request for costUnits at nowMs, without charging it.
func (c *Customer) Evaluate(nowMs, costUnits int64) Result {
	computeRemainingMilli := func(atMs int64) int64 { return c.CapacityUnits*1000 - c.computeSpentMilli(atMs) }
	var result Result
	for computeRemainingMilli(nowMs+result.RetryAfterMs) < costUnits*1000 {
		result.RetryAfterMs++
	}
	if result.RemainingMilli = max(0, computeRemainingMilli(nowMs)); result.RetryAfterMs > 0 {
		return result
	}
	result.Allowed, result.RemainingMilli = true, result.RemainingMilli-costUnits*1000
	for c.Algorithm == history.LeakyBucket && c.computeSpentMilli(nowMs+result.DelayMs) > 0 {
		result.DelayMs++
	}
	return result
}

// Admit charges costUnits at nowMs, which must not decrease between calls.
func (c *Customer) Admit(nowMs, costUnits int64) {
	drained := nowMs*c.RefillUnits + c.computeQueuedTicks(nowMs) + costUnits*c.PeriodMs
	c.admitted = append(c.admitted, admission{nowMs, costUnits, drained})
}

// Settle changes the cost of a bucket's latest admission to costUnits. Units that have already been refilled are not
// refunded, and an excess is appended to the queue.
func (c *Customer) Settle(nowMs, costUnits int64) (refundedMilli, remainingMilli int64) {
	last, before := &c.admitted[len(c.admitted)-1], c.computeSpentMilli(nowMs)
	last.drainedAtTick = nowMs*c.RefillUnits + max(0, c.computeQueuedTicks(nowMs)+(costUnits-last.units)*c.PeriodMs)
	after := c.computeSpentMilli(nowMs)
	return max(0, before-after), max(0, c.CapacityUnits*1000-after)
}

func (c *Customer) computeSpentMilli(nowMs int64) int64 {
	window := c.PeriodMs
	switch c.Algorithm {
	case history.FixedWindow:
		return c.sumAdmittedMilli(nowMs-(nowMs+c.CalendarOffsetMs)%window, nowMs)
	case history.SlidingLog:
		return c.sumAdmittedMilli(nowMs-window+1, nowMs)
	case history.SlidingCounter:
		start := nowMs - nowMs%window
		previousWindowMilli := c.sumAdmittedMilli(start-window, start-1)
		return c.sumAdmittedMilli(start, nowMs) + divideRoundingUp(previousWindowMilli*(start+window-nowMs), window)
	default:
		return divideRoundingUp(c.computeQueuedTicks(nowMs)*1000, c.PeriodMs)
	}
}

// computeQueuedTicks models a bucket as a queue that drains one unit per PeriodMs ticks, and returns its length.
func (c *Customer) computeQueuedTicks(nowMs int64) int64 {
	if len(c.admitted) == 0 {
		return 0
	}
	return max(0, c.admitted[len(c.admitted)-1].drainedAtTick-nowMs*c.RefillUnits)
}

func (c *Customer) sumAdmittedMilli(firstMs, lastMs int64) (milli int64) {
	for i := len(c.admitted) - 1; i >= 0 && c.admitted[i].atMs >= firstMs; i-- {
		if c.admitted[i].atMs <= lastMs {
			milli += c.admitted[i].units * 1000
		}
	}
	return milli
}

func divideRoundingUp(n, divisor int64) int64 { return (n + divisor - 1) / divisor }
