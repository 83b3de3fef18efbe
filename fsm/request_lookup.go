package fsm

import (
	"encoding/binary"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// CombineFingerprints returns the Fingerprint of a request with FieldGatewayID. The
// high half selects the cached decision, and the low half detects a reused ID.
func CombineFingerprints(credentialHash uint32, contentFingerprint uint64) uint64 {
	return uint64(credentialHash)<<32 | uint64(uint32(contentFingerprint))
}

// requestLookup is the result of searching for an earlier request with the same ID.
type requestLookup struct {
	// key and hash are where a new decision for the request must be cached.
	key  table.Key
	hash table.Hash
	// cached is valid only if isFound. isReused means that the earlier request had different contents.
	cached            cachedDecision
	isFound, isReused bool
}

// findRequest fills lookup. It modifies no table.
func (s *State) findRequest(request *Request, lookup *requestLookup) {
	lookup.key = request.key()
	lookup.hash = table.HashKey(&lookup.key)
	// A request with FieldGatewayID is cached under this key only if it was first decided at level 1.
	lookup.isFound = s.findCachedDecision(&lookup.key, lookup.hash, &lookup.cached)
	if !request.hasField(FieldGatewayID) {
		lookup.isReused = lookup.isFound && lookup.cached.fingerprint != request.Fingerprint
		return
	}
	if !lookup.isFound {
		var credentials table.Key
		binary.LittleEndian.PutUint32(credentials[:], uint32(request.Fingerprint>>32))
		lookup.key = combineKeys(&credentials, request.ID.key())
		lookup.hash = table.HashKey(&lookup.key)
		lookup.isFound = s.findCachedDecision(&lookup.key, lookup.hash, &lookup.cached)
	}
	lookup.isReused = lookup.isFound && uint32(lookup.cached.fingerprint) != uint32(request.Fingerprint)
}

// HasRequestRecord reports whether a verdict is stored for the request's ID.
func (s *State) HasRequestRecord(request *Request) bool {
	var lookup requestLookup
	s.findRequest(request, &lookup)
	return lookup.isFound
}

// findCachedDecision fills cached with the decision cached under key, and reports whether there is
// one. It checks reservations first, because the request row of a reservation has a label with a
// shorter window.
func (s *State) findCachedDecision(key *table.Key, hash table.Hash, cached *cachedDecision) bool {
	nowMs := s.timestamp.ClusterMs
	return s.reservations.findCachedDecision(key, nowMs, cached) || s.requests.find(key, hash, nowMs, cached)
}
