package tuning

import (
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestSimulationFollowsTheZoneOfAWindow(t *testing.T) {
	c := newCluster(t, basicPolicy)
	for _, hour := range []int{14, 16} { // Midnight in Tokyo is 15:00 UTC.
		c.timestamp.ClusterMs = time.Date(2030, time.June, 2, hour, 0, 0, 0, time.UTC).UnixMilli()
		c.sendBurst(fsm.Consume, "u", 1, 50)
	}
	for zone, expectedDenialCount := range map[string]uint64{"UTC": 1, "Asia/Tokyo": 0} {
		text := strings.Replace(basicPolicy, "refill: 50/1m", "algorithm: fixed_window, window: week, zone: "+zone, 1)
		if actual := c.simulatePolicy(text, 0, Period{}); actual.DeniedBy["base"] != expectedDenialCount {
			t.Errorf("%s: actual %+v, expected %d denials", zone, actual, expectedDenialCount)
		}
	}
}
