package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

const (
	pinnedCallerCount = 6
	maxBatchSize      = 6
	// maxUnknownCount bounds a caller's requests with an unknown outcome, and therefore the number of orders that the
	// linearizability search must consider.
	maxUnknownCount = 8
)

// caller simulates one gateway, with one attempt in flight.
type caller struct {
	*Workload
	index     int
	random    *rand.Rand
	sentCount int
	// unknown has the requests to retry. passed has the admitted requests, which may be sent again as duplicates.
	unknown, passed []history.Request
}

func (c *caller) run(ctx context.Context) {
	inFlight := context.WithoutCancel(ctx)
	for sleep.For(ctx, time.Duration(c.random.Int64N(int64(2*c.Pause)))) {
		nodes := c.Nodes()
		node := chooseRandom(c.random, nodes)
		// The first pinnedCallerCount callers use a fixed node, so that a hung node blocks only its own callers and a
		// partitioned node still receives requests.
		if c.index < pinnedCallerCount && len(c.unknown) == 0 {
			node = nodes[c.index%len(nodes)]
		}
		switch roll := c.random.IntN(100); {
		case len(c.unknown) >= maxUnknownCount || len(c.unknown) > 0 && roll < 50:
			c.sendAndTrack(inFlight, node, c.listUnknownRequests(1+c.random.IntN(maxBatchSize)), attemptTimeout)
		case roll < 70 || len(c.passed) == 0:
			c.sendAndTrack(inFlight, node, []history.Request{c.buildRequest()}, attemptTimeout)
		case roll < 85:
			c.sendAndTrack(inFlight, node, c.buildBatch(), attemptTimeout)
		case roll < 90:
			c.sendHedged(inFlight, node)
		case roll < 98:
			c.sendAndRecord(inFlight, node, []history.Request{chooseRandom(c.random, c.passed)}, attemptTimeout, false)
		default:
			altered := chooseRandom(c.random, c.passed)
			altered.CostUnits++
			c.sendAndRecord(inFlight, node, []history.Request{altered}, attemptTimeout, true)
		}
	}
}

func (c *caller) buildRequest() history.Request {
	c.sentCount++
	r := history.Request{
		Tenant:    chooseRandom(c.random, chooseRandom(c.random, [][]string{staticTenants, dynamicTenants})),
		Principal: chooseRandom(c.random, principals),
		ID:        fmt.Sprintf("c%d-%d", c.index, c.sentCount),
		CostUnits: 1 + c.random.Int64N(maxCostUnits),
	}
	if c.index >= tierCallerCount {
		r.Tenant, r.Principal = chooseRandom(c.random, Customers[1:]).Tenant, principals[0]
	}
	return r
}

// buildBatch returns new requests. With probability 1/4 the first one is included twice.
func (c *caller) buildBatch() []history.Request {
	requests := make([]history.Request, 2+c.random.IntN(maxBatchSize-2))
	for i := range requests {
		requests[i] = c.buildRequest()
	}
	if c.random.IntN(4) == 0 {
		requests = append(requests, requests[0])
	}
	return requests
}

// buildBurst returns requests that exceed the capacity of the first tier and of each customer, and one duplicate.
// This guarantees a denial and a replay to check, even on a slow machine.
func (c *caller) buildBurst() []history.Request {
	var requests []history.Request
	tierTenant := history.Customer{Tenant: staticTenants[0], CapacityUnits: firstTier[0].CapacityUnits}
	for _, customer := range append([]history.Customer{tierTenant}, Customers...) {
		for range customer.CapacityUnits/maxCostUnits + 1 {
			r := c.buildRequest()
			r.Tenant, r.Principal, r.CostUnits = customer.Tenant, principals[0], maxCostUnits
			requests = append(requests, r)
		}
	}
	return append(requests, requests[0])
}

// sendHedged sends one new request to two nodes concurrently.
func (c *caller) sendHedged(ctx context.Context, node Node) {
	requests, other := []history.Request{c.buildRequest()}, chooseRandom(c.random, c.Nodes())
	hedgedAttempts := make(chan []history.Attempt)
	go func() { hedgedAttempts <- c.sendAndRecord(ctx, other, requests, attemptTimeout, false) }()
	c.sendAndTrack(ctx, node, requests, attemptTimeout)
	c.trackOutcome((<-hedgedAttempts)[0], false)
}

func (c *caller) listUnknownRequests(maxCount int) []history.Request {
	return slices.Clone(c.unknown[:min(maxCount, len(c.unknown))])
}

// sendAndTrack sends requests, tracks their outcomes, and reports whether every request got a verdict.
func (c *caller) sendAndTrack(ctx context.Context, node Node, requests []history.Request, timeout time.Duration) bool {
	allDecided := true
	for _, a := range c.sendAndRecord(ctx, node, requests, timeout, false) {
		// Most uncharged ids are dropped, and the model then allows no charge for them. One in 8 is retried, and must
		// not get a replay.
		c.trackOutcome(a, c.random.IntN(8) == 0)
		allDecided = allDecided && a.Result == history.Decided
	}
	return allDecided
}

func (c *caller) trackOutcome(a history.Attempt, retryUncharged bool) {
	unknownIndex := slices.Index(c.unknown, a.Request)
	switch a.Result {
	case history.Unknown, history.Uncharged:
		if unknownIndex < 0 && (a.Result == history.Unknown || retryUncharged) {
			c.unknown = append(c.unknown, a.Request)
		}
	default:
		if unknownIndex >= 0 {
			c.unknown = slices.Delete(c.unknown, unknownIndex, unknownIndex+1)
		}
		if a.Verdict.Allowed {
			c.passed = append(c.passed, a.Request)
		}
	}
}

func (w *Workload) sendAndRecord(
	ctx context.Context,
	node Node,
	requests []history.Request,
	timeout time.Duration,
	altered bool,
) []history.Attempt {
	start := w.Recorder.Now()
	attempts := w.API.Consume(ctx, node, requests, timeout)
	span := history.Span{Start: start, End: w.Recorder.Now()}
	for i := range attempts {
		attempts[i].Span, attempts[i].Altered = span, altered
		w.Recorder.RecordAttempt(attempts[i])
	}
	return attempts
}
