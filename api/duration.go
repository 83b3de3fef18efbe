package api

import (
	"math"
	"time"
)

// MillisToDuration converts milliseconds to a time.Duration, and saturates at the maximum.
func MillisToDuration(durationMs int64) time.Duration {
	return time.Duration(min(durationMs, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
