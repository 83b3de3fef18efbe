package admission

import (
	"fmt"
	"testing"
	"time"
)

// The stages of a shedder at its initial threshold.
const principalThreshold, tenantThreshold = maxShedThreshold, maxShedThreshold * 3 / 2

func countAdmitted(s *shedder, decisions []Decision) int {
	admitted, _ := s.admitRequests(decisions)
	return admitted
}

// newDecisions returns count requests, distributed evenly over the principals and tenants.
func newDecisions(name string, count, principalCount, tenantCount int) []Decision {
	decisions := make([]Decision, count)
	for i := range decisions {
		request := &decisions[i].Request
		request.TenantID, request.PrincipalID = fmt.Sprint(name, i%tenantCount), fmt.Sprint(i%principalCount)
	}
	return decisions
}

// assertLightCallersAdmitted tolerates hash collisions with a heavy caller,
// because the hash seed is random.
func assertLightCallersAdmitted(t *testing.T, s *shedder, light []Decision, tolerance int) {
	t.Helper()
	if admitted := countAdmitted(s, light); admitted < len(light)-tolerance {
		t.Errorf("%d of %d light callers were admitted", admitted, len(light))
	}
}

func TestHeavyPrincipalIsShedBeforeOtherPrincipals(t *testing.T) {
	var s shedder
	flood := newDecisions("acme", maxInFlight, 1, 1)
	if admitted := countAdmitted(&s, flood); admitted != principalThreshold || flood[admitted].Err != ErrOverloaded {
		t.Fatalf("%d were admitted, expected %d", admitted, principalThreshold)
	}
	assertLightCallersAdmitted(t, &s, newDecisions("acme", 1000, 1000, 1)[1:], 5)
	if countAdmitted(&s, newDecisions("acme", 1, 1, 1)) != 0 || s.isSaturated() {
		t.Error("the heavy principal was admitted again, or isSaturated the node")
	}
}

func TestHeavyTenantIsShedBeforeOtherTenants(t *testing.T) {
	var s shedder
	admitted := countAdmitted(&s, newDecisions("acme", 2*maxInFlight, 2*maxInFlight, 1))
	if admitted != tenantThreshold {
		t.Fatalf("%d were admitted, expected %d", admitted, tenantThreshold)
	}
	assertLightCallersAdmitted(t, &s, newDecisions("other", 1000, 1000, 1000), 5)
}

func TestLowerThresholdDoesNotShedLightCallers(t *testing.T) {
	var s shedder
	countAdmitted(&s, newDecisions("acme", maxInFlight, 1, 1))
	for range 100 {
		s.adjustThreshold(maxShedThreshold, 20*targetLatency)
	}
	assertLightCallersAdmitted(t, &s, newDecisions("other", 5000, 2500, 1), 0)
}

func TestInFlightCountIsBoundedAndFullyReleased(t *testing.T) {
	var s shedder
	decisions := newDecisions("tenant", 4*maxInFlight, 4*maxInFlight, 4*maxInFlight)
	decisions[0].Err = ErrInvalidCost
	admitted := countAdmitted(&s, decisions)
	if admitted != maxInFlight || !s.isSaturated() || decisions[0].Err != ErrInvalidCost {
		t.Fatalf("%d were admitted, expected %d and the invalid one unchanged", admitted, maxInFlight)
	}
	s.releaseRequests(decisions, loadSample{})
	if s.inFlightCount.Load() != 0 || s.principals != (callerCounters{}) || s.tenants != (callerCounters{}) {
		t.Errorf("%d are still in flight, or callers are still counted", s.inFlightCount.Load())
	}
}

func TestThresholdTracksLatencyAndIgnoresElections(t *testing.T) {
	var s shedder
	converge := func(inFlightCount int32, latency time.Duration) int32 {
		for range 5000 {
			s.adjustThreshold(inFlightCount, latency)
		}
		return s.threshold()
	}
	if threshold := converge(10, 2*time.Second); threshold != maxShedThreshold {
		t.Errorf("stall with few requests: actual threshold %d", threshold)
	}
	if threshold := converge(40_000, 4*targetLatency); threshold < 9900 || threshold > 10_100 {
		t.Errorf("10000 decisions in targetLatency: actual threshold %d", threshold)
	}
	if threshold := converge(10, time.Millisecond); threshold < maxShedThreshold-100 {
		t.Errorf("the threshold recovered only to %d", threshold)
	}
}
