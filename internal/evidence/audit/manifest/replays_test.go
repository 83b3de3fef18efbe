package manifest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// memoryConsumer is an in-memory BatchConsumer for one limit. Its clock advances by 7 ms for each batch.
type memoryConsumer struct {
	limit *policy.Limit
	// dropsFractions and ignoresRequestIDs inject faults that the replays must detect.
	dropsFractions, ignoresRequestIDs bool

	mu       sync.Mutex
	nowMs    int64
	position uint64
	states   map[string]bucket.State
	verdicts map[string]client.Verdict
}

func (g *memoryConsumer) ConsumeBatch(_ context.Context, requests []client.Request) (results []client.Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.nowMs += 7
	for _, request := range requests {
		verdict, known := g.verdicts[request.RequestID]
		verdict.Replayed = true
		if !known || g.ignoresRequestIDs {
			state, taken := bucket.TryCharge(g.states[request.TenantID], g.limit.Limit, g.nowMs, request.CostUnits)
			if g.dropsFractions {
				state.Carry = 0
			}
			verdict = client.Verdict{
				Allowed: taken.Allowed, RemainingMilliunits: taken.RemainingMilli, RetryAfterMs: taken.RetryAfterMs,
				DecidedAtMs: g.nowMs, Limit: g.limit.Name, PolicyVersion: 1,
			}
			g.states[request.TenantID], g.verdicts[request.RequestID] = state, verdict
		}
		g.position++
		verdict.LedgerPosition = g.position
		results = append(results, client.Result{Verdict: verdict})
	}
	return results
}

func TestReplaysSupportAnyLimitSizeAndDetectFaults(t *testing.T) {
	for name, c := range map[string]struct {
		limit                             string
		dropsFractions, ignoresRequestIDs bool
		expected                          []string
	}{
		"small and fast": {limit: "capacity: 1, refill: 1/70ms", expected: []string{Passed, Passed, Passed, Passed}},
		"the largest": {
			limit:    "capacity: 9007199254740, refill: 9007199254740/60ms",
			expected: []string{Passed, Passed, Passed, Passed},
		},
		"slow": {limit: "capacity: 100, refill: 100/24h", expected: []string{Passed, Passed, NotRun, Shortened}},
		"loses fractions": {
			limit: "capacity: 3, refill: 3/91ms", dropsFractions: true,
			expected: []string{Passed, Failed, Failed, Failed},
		},
		"charges repeats": {
			limit: "capacity: 1, refill: 1/70ms", ignoresRequestIDs: true,
			expected: []string{Failed, Passed, Passed, Passed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, err := policy.Parse([]byte("version: 1\ntiers: [{name: free, limits: [{name: base, " + c.limit + "}]}]"))
			if err != nil {
				t.Fatal(err)
			}
			consumer := &memoryConsumer{
				limit: &p.Tiers[0].Limits[0], dropsFractions: c.dropsFractions, ignoresRequestIDs: c.ignoresRequestIDs,
				nowMs: 1e12, states: map[string]bucket.State{}, verdicts: map[string]client.Verdict{},
			}
			timeout := time.Minute
			if slices.Contains(c.expected, Shortened) {
				timeout = 50 * time.Millisecond
			}
			for i, result := range RunReplays(t.Context(), []BatchConsumer{consumer}, p, timeout, func(string) {}) {
				if result.Outcome != c.expected[i] || result.Detail == "" {
					t.Errorf("%+v, expected %s", result, c.expected[i])
				}
			}
		})
	}
}
