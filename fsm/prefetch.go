package fsm

import (
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// baseDigest is the name digest of the base limit, which every tier has.
var baseDigest = ComputeDigest(policy.BaseLimit)

// prefetchBuffers holds the buffers that prefetchRows reuses.
type prefetchBuffers struct {
	request                       Request
	ids, callers, scopes, buckets []table.Hash
	positions                     []uint32
}

// prefetchRequestCount is large enough to overlap the cache misses, and small enough that the rows
// stay cached.
const prefetchRequestCount = 64

// prefetchRows decodes the next proposals of entry, and returns how many it decoded. For each
// request it loads the cached decision, entitlement, base bucket and rule counters into the CPU
// cache. It affects only performance.
func (s *State) prefetchRows(entry binenc.Reader) (proposalCount int) {
	buffers := &s.prefetch
	buffers.ids = buffers.ids[:0]
	buffers.callers = buffers.callers[:0]
	buffers.scopes = buffers.scopes[:0]
	buffers.buckets = buffers.buckets[:0]
	for ; entry.More() && len(buffers.ids) < prefetchRequestCount; proposalCount++ {
		for r := binenc.NewReader(ReadProposal(&entry).commands); skipToRequest(&r); {
			buffers.request.readFrom(&r, &s.stringArena)
			scope := buffers.request.Scope.key()
			id, caller := buffers.request.key(), buffers.request.CallerKey()
			bucketKey := combineKeys(scope, baseDigest.key())
			buffers.ids = append(buffers.ids, table.HashKey(&id))
			buffers.callers = append(buffers.callers, table.HashKey(&caller))
			buffers.buckets = append(buffers.buckets, table.HashKey(&bucketKey))
			if s.assignments.entitlements.rows.Len() > 0 {
				buffers.scopes = append(buffers.scopes, table.HashKey(scope))
			}
			for name, key := range buffers.request.RuleMatches.All() {
				if rule := s.rules.find(name); rule != nil {
					counter := rule.limits[0].deriveKey((*table.Key)(&key))
					buffers.buckets = append(buffers.buckets, table.HashKey(&counter))
				}
			}
		}
	}
	for i := range s.requests.activeQueues() {
		if queue := &s.requests.allQueues[i]; queue.count > 0 {
			queue.index.Prefetch(buffers.ids)
		}
	}
	buffers.positions = s.reservations.rows.Prefetch(buffers.ids, buffers.positions)
	buffers.positions = s.assignments.entitlements.rows.Prefetch(buffers.scopes, buffers.positions)
	buffers.positions = s.buckets.rows.Prefetch(buffers.buckets, buffers.positions)
	buffers.positions = s.buckets.extras.Prefetch(buffers.buckets, buffers.positions)
	buffers.positions = s.buckets.logs.Prefetch(buffers.buckets, buffers.positions)
	if s.PrefetchCallers != nil {
		s.PrefetchCallers(buffers.callers)
	}
	return proposalCount
}
