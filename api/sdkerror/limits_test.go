package sdkerror

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestRateLimitedMessage(t *testing.T) {
	decidedAt := time.Date(2027, 1, 6, 6, 30, 16, 76e6, time.UTC).In(time.FixedZone("east", 3600))
	for expected, denial := range map[string]Denial{
		"Rate limit reached. Try again in 1ms.":                          {},
		"Rate limit reached. Try again in 12m6s.":                        {RetryAfterMs: 725_001},
		"Rate limit reached: 0 of 3 requests remain. Try again in 1.5s.": {RetryAfterMs: 1500, CapacityUnits: 3},
		"Rate limit reached: the cost of this request is 7, and 2 of 100 units remain. Try again in 1h0m0s.": {
			RetryAfterMs: 3_600_000, CostUnits: 7, RemainingUnits: 2, CapacityUnits: 100,
		},
		"Rate limit reached. Try again on 2027-02-01 at 00:00:00 UTC.": {
			RetryAfterMs: 2_222_983_924, DecidedAt: decidedAt,
		},
		"Rate limit reached. Try again on 2027-02-01 at 00:00:01 UTC.": {
			RetryAfterMs: 2_222_983_925, DecidedAt: decidedAt,
		},
	} {
		if actual := NewRateLimited(denial).Message; actual != expected {
			t.Errorf("expected %q, actual %q", expected, actual)
		}
	}
	if actual := NewRateLimited(Denial{RetryAfterMs: math.MaxInt64}).Message; !strings.Contains(actual, " on 2922") {
		t.Errorf("the longest wait overflows: %q", actual)
	}
}
