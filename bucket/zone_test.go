package bucket_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

const hourMs = dayMs / 24

func newZone(offsetHours int64) *bucket.Zone {
	return &bucket.Zone{InitialOffsetMs: offsetHours * hourMs}
}

func TestChangingZoneGrantsEachPeriodOnce(t *testing.T) {
	// The caller consumes all available capacity every hour, while its zone changes at random.
	proptest.Check(t, func(t *rapid.T) {
		const dayCount = 12
		limit, state, grantCount := newWindowLimit(bucket.FixedWindow, 1, dayMs), bucket.State{}, 0
		for nowMs := int64(100 * dayMs); nowMs < (100+dayCount)*dayMs; nowMs += hourMs {
			if rapid.IntRange(0, 3).Draw(t, "change") == 0 {
				next := limit
				next.Zone = newZone(rapid.Int64Range(-11, 11).Draw(t, "offset"))
				state, limit = bucket.ChangeLimit(state, limit, next, nowMs), next
			}
			if state.TryCharge(&limit, nowMs, 1).Allowed {
				grantCount++
			}
			if !state.IsValid(&limit) {
				t.Fatalf("invalid state %+v", state)
			}
		}
		// The local dates range from the day before the first to the day after the last.
		if grantCount < dayCount-1 || grantCount > dayCount+2 {
			t.Fatalf("%d grants in %d days", grantCount, dayCount)
		}
	})
}

func TestChangingZoneEndsMonthAfterItEndsInBothZones(t *testing.T) {
	monthly := newWindowLimit(bucket.FixedWindow, 1, bucket.MonthMs)
	monthly.Monthly = true
	endMs := time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	nowMs := endMs - 10*hourMs
	spent, _ := bucket.TryCharge(bucket.State{}, monthly, nowMs, 1)
	for offsetHours, expectedWaitMs := range map[int64]int64{9: 10 * hourMs, -5: 15 * hourMs} {
		moved := monthly
		moved.Zone = newZone(offsetHours)
		_, verdict := bucket.TryCharge(bucket.ChangeLimit(spent, monthly, moved, nowMs), moved, nowMs, 1)
		if verdict.RetryAfterMs != expectedWaitMs {
			t.Errorf("offset %dh: actual %+v, expected a wait of %d ms", offsetHours, verdict, expectedWaitMs)
		}
	}

	// January has ended in UTC but not in the new zone, so this charge counts toward February.
	moved := monthly
	moved.Zone = newZone(-5)
	state, _ := bucket.TryCharge(bucket.ChangeLimit(spent, monthly, moved, endMs+hourMs), moved, endMs+hourMs, 1)
	if _, verdict := bucket.TryCharge(state, moved, endMs+5*hourMs, 1); verdict.RetryAfterMs != 28*dayMs {
		t.Errorf("January was granted twice: %+v", verdict)
	}
}
