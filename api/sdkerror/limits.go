package sdkerror

import (
	"fmt"
	"net/http"
	"time"
)

// maxRelativeWaitMs is the longest wait that is given as a duration and not as a date.
const maxRelativeWaitMs = 3_600_000

// Denial describes the verdict FAIL. Only RetryAfterMs is required.
type Denial struct {
	RetryAfterMs int64
	// DecidedAt is the time from which RetryAfterMs counts. Zero means now.
	DecidedAt time.Time
	// CapacityUnits is zero if the size of the limit is unknown or confidential.
	CapacityUnits, RemainingUnits int64
	// CostUnits is zero if the limit counts requests.
	CostUnits int64
}

// NewRateLimited returns the 429 response for denial.
func NewRateLimited(denial Denial) Response {
	denial.RetryAfterMs = max(denial.RetryAfterMs, 1) // The SDKs ignore zero.
	return Response{
		Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded", retryAfterMs: denial.RetryAfterMs,
		Message: fmt.Sprintf("Rate limit reached%s. Try again %s.", denial.formatSizes(), denial.formatWait()),
	}
}

func (d *Denial) formatSizes() string {
	switch {
	case d.CapacityUnits == 0:
		return ""
	case d.CostUnits == 0:
		return fmt.Sprintf(": %d of %d requests remain", d.RemainingUnits, d.CapacityUnits)
	default:
		return fmt.Sprintf(": the cost of this request is %d, and %d of %d units remain",
			d.CostUnits, d.RemainingUnits, d.CapacityUnits)
	}
}

// formatWait rounds up, so that a retry at the stated time is not too early.
func (d *Denial) formatWait() string {
	if d.RetryAfterMs <= maxRelativeWaitMs {
		wait := time.Duration(d.RetryAfterMs) * time.Millisecond
		if wait > 10*time.Second {
			wait = (wait + time.Second - 1).Truncate(time.Second)
		}
		return "in " + wait.String()
	}
	startTime := d.DecidedAt
	if startTime.IsZero() {
		startTime = time.Now()
	}
	// Seconds and milliseconds are added separately, since RetryAfterMs can be close to math.MaxInt64.
	seconds := startTime.Unix() + d.RetryAfterMs/1000 + (int64(startTime.Nanosecond()/1e6)+d.RetryAfterMs%1000+999)/1000
	return time.Unix(seconds, 0).UTC().Format("on 2006-01-02 at 15:04:05 UTC")
}

// NewCostExceedsCapacity returns the 422 response for a costUnits above a limit's capacityUnits.
// If capacityUnits is zero, the sizes are unknown and it returns CostExceedsCapacity.
func NewCostExceedsCapacity(costUnits, capacityUnits int64) Response {
	rejection := CostExceedsCapacity
	if capacityUnits > 0 {
		rejection.Message = fmt.Sprintf("The cost of this request is %d, "+
			"and the rate limit allows at most %d units at once. Send a smaller request.", costUnits, capacityUnits)
	}
	return rejection
}
