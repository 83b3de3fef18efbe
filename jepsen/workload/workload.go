package workload

import (
	"context"
	"crypto/ed25519"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

const (
	// The first tierCallerCount callers use the tenants on tiers, and the others use Customers.
	callerCount, tierCallerCount = 11, 8
	// attemptTimeout is shorter than the nodes' deadline, so that callers abandon requests that are still in progress
	// and retry their ids on another node.
	attemptTimeout = 600 * time.Millisecond
	// finalTimeout is longer than the nodes' deadline.
	finalTimeout = 5 * time.Second
)

// Workload is the traffic of one run.
type Workload struct {
	Seed      uint64
	API       *API
	Recorder  *history.Recorder
	PolicyKey ed25519.PrivateKey
	// Nodes returns the current members.
	Nodes func() []Node
	// Pause is the mean time that a caller waits between attempts.
	Pause time.Duration

	callers []*caller
	settler *settler
}

// Run sends requests and changes until ctx is done, and then waits for the requests in flight.
func (w *Workload) Run(ctx context.Context) {
	w.Recorder.Update(func(h *history.History) { h.Customers = Customers })
	var running sync.WaitGroup
	for i := range callerCount {
		c := &caller{Workload: w, index: i, random: w.newRandom(i)}
		w.callers = append(w.callers, c)
		running.Go(func() { c.run(ctx) })
	}
	running.Go(func() { (&operator{Workload: w, random: w.newRandom(callerCount), version: 1}).run(ctx) })
	w.settler = &settler{caller: caller{Workload: w, index: callerCount + 1, random: w.newRandom(callerCount + 1)}}
	running.Go(func() { w.settler.run(ctx) })
	running.Wait()
}

// Finalize is called after Run. It settles the last reservation, gets new verdicts from every node, and retries each
// request with an unknown outcome until the outcome is known or ctx is done.
func (w *Workload) Finalize(ctx context.Context) {
	for !w.settler.isIdle() && sleep.For(ctx, 10*time.Millisecond) {
		w.settler.sendPending(ctx, finalTimeout)
	}
	first := w.callers[0]
	for _, node := range w.Nodes() {
		for ctx.Err() == nil && !first.sendAndTrack(ctx, node, first.buildBurst(), finalTimeout) {
			sleep.For(ctx, 50*time.Millisecond)
		}
	}
	for _, c := range w.callers {
		for ctx.Err() == nil && len(c.unknown) > 0 {
			requests := c.listUnknownRequests(maxBatchSize)
			if !c.sendAndTrack(ctx, chooseRandom(c.random, w.Nodes()), requests, finalTimeout) {
				sleep.For(ctx, 50*time.Millisecond)
			}
		}
	}
}

func (w *Workload) newRandom(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(w.Seed, 1<<32+uint64(stream)))
}
