package admission

import (
	"context"
	"math"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

// maxDelayMs is the longest delay that a time.Duration can represent.
const maxDelayMs = math.MaxInt64 / int64(time.Millisecond)

// The request has been charged in both cases. A retry with the same id waits for the rest of the delay.
var (
	errDelayCanceled = NewUnavailableError(CodeNotReady, true,
		"the gateway closed the connection during a leaky_bucket delay")
	errDelayExceedsShutdown = NewUnavailableError(CodeNotReady, true,
		"the node is stopping, and the leaky_bucket delay ends after its shutdown_timeout")
)

// BeginShutdown ends every delay, current or future, that would last beyond deadline.
// It must be called at most once.
func (c *Controller) BeginShutdown(deadline time.Time) {
	c.shutdownDeadline = deadline
	close(c.shutdownStarted)
}

// applyDelay waits for the leaky_bucket delay of decision, if it has one. It returns
// an Error if the request must not proceed.
func (c *Controller) applyDelay(
	ctx context.Context, decision *Decision, slot *delaySlot, beforeDelay func(time.Duration),
) *Error {
	if decision.Result == nil || decision.Result.DelayMs <= 0 {
		return nil
	}
	delayMs := computeRemainingDelayMs(decision.Result, c.options.Cluster.NowMs())
	if delayMs == 0 {
		return nil
	}
	// Only a replay, which an earlier call was charged for, can have a delay and no slot.
	if !c.delaySlots.acquireSlot(slot, &decision.Request) {
		return c.delaySlots.newLimitError(true)
	}
	delay := time.Duration(min(delayMs, maxDelayMs)) * time.Millisecond
	beforeDelay(delay)
	return c.waitForDelay(ctx, delay)
}

// computeRemainingDelayMs subtracts from a replayed verdict's delay the time since the
// original, so that a delay can be longer than the gateway's timeout for one attempt.
func computeRemainingDelayMs(result *fsm.Result, nowMs int64) int64 {
	if !result.Replayed {
		return result.DelayMs
	}
	return max(result.DelayMs-max(nowMs-result.DecidedAtMs, 0), 0)
}

func (c *Controller) waitForDelay(ctx context.Context, delay time.Duration) *Error {
	endTime, timer := time.Now().Add(delay), time.NewTimer(delay)
	defer timer.Stop()
	for shutdownStarted := c.shutdownStarted; ; shutdownStarted = nil {
		select {
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return errDelayCanceled
		case <-shutdownStarted:
			if endTime.After(c.shutdownDeadline) {
				return errDelayExceedsShutdown
			}
		}
	}
}
