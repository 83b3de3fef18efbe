package admission

import "sync"

// delayShareFactor is how many slots a caller may hold for each one that it leaves to
// the others. A tenant alone gets 3/4 of all slots, and a principal alone 3/4 of that.
const delayShareFactor = 3

// delayOwner has an empty principalID for the anonymous callers of a tenant.
type delayOwner struct{ tenantID, principalID string }

// delaySlots bounds the requests that may wait for a leaky_bucket delay, each of
// which occupies a connection. Its maps have at most maxCount entries.
type delaySlots struct {
	maxCount int

	mu              sync.Mutex
	totalCount      int
	tenantCounts    map[string]int
	principalCounts map[delayOwner]int
}

// delaySlot is one request's claim on delaySlots. The zero value holds nothing.
type delaySlot struct {
	owner  delayOwner
	isHeld bool
}

func newDelaySlots(maxCount int) *delaySlots {
	return &delaySlots{maxCount: maxCount, tenantCounts: map[string]int{}, principalCounts: map[delayOwner]int{}}
}

// acquireSlot assigns slot to the caller of request. It returns false if that caller has used its share.
func (s *delaySlots) acquireSlot(slot *delaySlot, request *Request) bool {
	owner := delayOwner{request.TenantID, request.PrincipalID}
	if slot.isHeld && slot.owner == owner {
		return true
	}
	s.releaseSlot(slot)
	s.mu.Lock()
	defer s.mu.Unlock()
	// tenantHeadroom is the number of slots that the tenant can still acquire, times delayShareFactor+1.
	tenantHeadroom := delayShareFactor*(s.maxCount-s.totalCount) - s.tenantCounts[owner.tenantID]
	if s.principalCounts[owner]*(delayShareFactor+1) >= delayShareFactor*tenantHeadroom {
		return false
	}
	s.totalCount++
	s.tenantCounts[owner.tenantID]++
	s.principalCounts[owner]++
	*slot = delaySlot{owner: owner, isHeld: true}
	return true
}

func (s *delaySlots) releaseSlot(slot *delaySlot) {
	if !slot.isHeld {
		return
	}
	slot.isHeld = false
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totalCount--
	decrementCount(s.tenantCounts, slot.owner.tenantID)
	decrementCount(s.principalCounts, slot.owner)
}

func decrementCount[K comparable](counts map[K]int, key K) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}

func (s *delaySlots) newLimitError(mayHaveCharged bool) *Error {
	return NewUnavailableError(CodeOverloaded, mayHaveCharged, "delayed request limit reached: "+
		"the caller holds its share of the %d requests that may wait for a leaky_bucket delay on this node", s.maxCount)
}
