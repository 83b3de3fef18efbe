package admission

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// Load shedding has three stages, selected by the number of requests in flight:
//
//  1. From the threshold, principals with at least an equal share of the requests are
//     shed, if their tenant also has at least an equal share.
//  2. From 1.5 times the threshold, all principals of such tenants are shed.
//  3. From maxInFlight, every request is shed.
//
// The threshold tracks the number of requests that the cluster decides in targetLatency.
// maxInFlight is constant, so that lowering the threshold does not shed light callers.
const (
	targetLatency    = 200 * time.Millisecond
	minShedThreshold = 8 << 10
	maxShedThreshold = 32 << 10
	maxInFlight      = 2 * maxShedThreshold
	// minHeavyPrincipalRequests exempts principals that exceed an equal share only by chance.
	minHeavyPrincipalRequests = 8
)

// shedder bounds the requests that wait for a verdict. The zero value is ready for use.
type shedder struct {
	// inFlightCount may be read without mu.
	inFlightCount atomic.Int32

	mu sync.Mutex
	// thresholdReduction is maxShedThreshold minus the current threshold.
	thresholdReduction  int32
	principals, tenants callerCounters
}

// callerCounters counts the requests in flight by a 16-bit hash of their caller.
type callerCounters struct {
	counts       [1 << 16]int32
	nonzeroCount int32
}

// counterSlots holds a request's indexes in the shedder's callerCounters.
type counterSlots struct {
	isCounted         bool
	principal, tenant uint16
}

// loadSample is the time at which a call was admitted, and the number of requests then in flight.
type loadSample struct {
	admittedAt    time.Time
	inFlightCount int32
}

var callerHashSeed = maphash.MakeSeed()

func computeCounterSlots(tenantID, principalID string) counterSlots {
	tenantHash, principalHash := maphash.String(callerHashSeed, tenantID), maphash.String(callerHashSeed, principalID)
	return counterSlots{tenant: uint16(tenantHash), principal: uint16(tenantHash>>16 ^ principalHash)}
}

func (c *callerCounters) incrementSlot(slot uint16) {
	if c.counts[slot]++; c.counts[slot] == 1 {
		c.nonzeroCount++
	}
}

func (c *callerCounters) decrementSlot(slot uint16) {
	if c.counts[slot]--; c.counts[slot] == 0 {
		c.nonzeroCount--
	}
}

// isHeavy reports whether slot has at least an equal share of totalCount.
func (c *callerCounters) isHeavy(slot uint16, totalCount int32) bool {
	return int64(c.counts[slot])*int64(c.nonzeroCount) >= int64(totalCount)
}

func (s *shedder) isSaturated() bool { return s.inFlightCount.Load() >= maxInFlight }

// threshold requires mu.
func (s *shedder) threshold() int32 { return maxShedThreshold - s.thresholdReduction }

// shouldShed requires mu.
func (s *shedder) shouldShed(slots counterSlots, inFlightCount int32) bool {
	threshold := s.threshold()
	switch {
	case inFlightCount < threshold:
		return false
	case inFlightCount >= maxInFlight:
		return true
	}
	isHeavyPrincipal := s.principals.counts[slots.principal] >= minHeavyPrincipalRequests &&
		s.principals.isHeavy(slots.principal, inFlightCount)
	return s.tenants.isHeavy(slots.tenant, inFlightCount) &&
		(isHeavyPrincipal || inFlightCount >= threshold+threshold/2)
}

// admitRequests sets ErrOverloaded on the decisions that it sheds, and counts the others as in flight.
func (s *shedder) admitRequests(decisions []Decision) (admittedCount int, sample loadSample) {
	for i := range decisions {
		request := &decisions[i].Request
		decisions[i].counterSlots = computeCounterSlots(request.TenantID, request.PrincipalID)
	}
	s.mu.Lock()
	inFlightCount := s.inFlightCount.Load()
	for i := range decisions {
		switch decision := &decisions[i]; {
		case decision.Err != nil:
		case s.shouldShed(decision.counterSlots, inFlightCount):
			decision.Err = ErrOverloaded
		default:
			decision.counterSlots.isCounted = true
			s.principals.incrementSlot(decision.counterSlots.principal)
			s.tenants.incrementSlot(decision.counterSlots.tenant)
			inFlightCount++
			admittedCount++
		}
	}
	s.inFlightCount.Store(inFlightCount)
	s.mu.Unlock()
	return admittedCount, loadSample{admittedAt: time.Now(), inFlightCount: inFlightCount}
}

// releaseRequests reverses admitRequests, and adjusts the threshold to the call's latency.
func (s *shedder) releaseRequests(decisions []Decision, sample loadSample) {
	latency := time.Since(sample.admittedAt)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.adjustThreshold(sample.inFlightCount, latency)
	inFlightCount := s.inFlightCount.Load()
	for i := range decisions {
		if slots := decisions[i].counterSlots; slots.isCounted {
			s.principals.decrementSlot(slots.principal)
			s.tenants.decrementSlot(slots.tenant)
			inFlightCount--
		}
	}
	s.inFlightCount.Store(inFlightCount)
}

// adjustThreshold updates the threshold as a moving average with weight 1/8. It requires mu.
// A high latency with a low inFlightCount indicates an election or a stall, not
// overload, so such a sample raises the threshold slowly.
func (s *shedder) adjustThreshold(inFlightCount int32, latency time.Duration) {
	threshold := s.threshold()
	target := min(maxShedThreshold, threshold+threshold/64)
	if inFlightCount >= minShedThreshold {
		capacity := int64(inFlightCount) * int64(targetLatency) / int64(max(1, latency))
		target = int32(min(maxShedThreshold, max(minShedThreshold, capacity)))
	}
	s.thresholdReduction -= (target - threshold) / 8
}
