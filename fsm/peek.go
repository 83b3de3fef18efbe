package fsm

import (
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Balance is a caller's current usage of one limit.
type Balance struct {
	Limit                  string
	Algorithm, Counts, Per string
	Observe                bool
	CapacityUnits          int64
	// SpentMilli can exceed the capacity after a downgrade or a settlement.
	SpentMilli, RemainingMilli int64
	FullInMs                   int64
}

// peekBalances returns the balance of each of the caller's limits, including limits that are
// restricted to other routes or models.
func (s *State) peekBalances(request *Request) Result {
	caller := request.callerIdentity()
	limits := s.assignments.resolveLimits(&caller).limits
	result := s.newResult(Done)
	result.Label = findLimit(limits, baseDigest.key()).label
	result.payload = string(appendList(nil, limits, func(limit **compiledLimit, buf []byte) []byte {
		balance := s.computeBalance(request, &caller, *limit)
		for _, text := range [...]string{balance.Limit, balance.Algorithm, balance.Counts, balance.Per} {
			buf = binenc.AppendBytes(buf, text)
		}
		return appendInts(binenc.AppendBool(buf, balance.Observe), balance.CapacityUnits, balance.SpentMilli,
			balance.RemainingMilli, balance.FullInMs)
	}))
	return result
}

// Balances decodes the payload of a Peek result.
func (r *Result) Balances() []Balance {
	reader := binenc.NewReader([]byte(r.payload))
	return readList(&reader, func(r *binenc.Reader) Balance {
		return Balance{
			Limit: r.Text(), Algorithm: r.Text(), Counts: r.Text(), Per: r.Text(), Observe: r.Bool(),
			CapacityUnits: r.Int(), SpentMilli: r.Int(), RemainingMilli: r.Int(), FullInMs: r.Int(),
		}
	})
}

func (s *State) computeBalance(request *Request, caller *callerIdentity, limit *compiledLimit) Balance {
	var loaded loadedBucket
	s.loadBucket(&loaded, deriveBucketKey(request, limit), caller, limit.definition)
	state, allowance := &loaded.state, &loaded.definition.limit
	state.Advance(allowance, s.timestamp.ClusterMs)
	return Balance{
		Limit:          limit.Name,
		Algorithm:      policy.AlgorithmName(limit.Algorithm),
		Counts:         limit.Counts.String(),
		Per:            limit.Per.String(),
		Observe:        limit.Observe,
		CapacityUnits:  limit.CapacityUnits,
		SpentMilli:     state.SpentMilli,
		RemainingMilli: state.RemainingMilli(allowance),
		FullInMs:       state.FullInMs(allowance, s.timestamp.ClusterMs),
	}
}
