package runbook

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/client"
)

// backgroundLoad repeatedly charges one unit to one principal. Every call must pass.
type backgroundLoad struct {
	t         *testing.T
	gateway   atomic.Pointer[client.Client]
	passCount atomic.Int64
	// inFlight is held for reading by each call.
	inFlight sync.RWMutex
	stop     func()
}

func startLoad(t *testing.T, gateway *client.Client) *backgroundLoad {
	const callers, pause = 4, 5 * time.Millisecond
	l := &backgroundLoad{t: t}
	l.gateway.Store(gateway)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				l.inFlight.RLock()
				_, err := l.gateway.Load().Consume(context.Background(), newRequest("busy", 1))
				l.inFlight.RUnlock()
				if err != nil {
					t.Errorf("a call under load failed: %v", err)
					return
				}
				l.passCount.Add(1)
			}
		})
	}
	l.stop = func() { cancel(); running.Wait() }
	t.Cleanup(l.stop)
	l.waitForProgress()
	return l
}

func newRequest(principal string, units int64) client.Request {
	return client.Request{TenantID: "acme", PrincipalID: principal, CostUnits: units}
}

// switchClient replaces the client, and returns once no call uses the previous one.
func (l *backgroundLoad) switchClient(gateway *client.Client) {
	l.inFlight.Lock()
	defer l.inFlight.Unlock()
	l.gateway.Store(gateway)
}

// waitForProgress waits until 20 more calls have passed.
func (l *backgroundLoad) waitForProgress() {
	l.t.Helper()
	targetCount := l.passCount.Load() + 20
	waitUntil(l.t, "the load makes progress", func() bool { return l.passCount.Load() >= targetCount || l.t.Failed() })
}

// stopAndVerify stops the load and checks that each call was charged exactly once.
func (l *backgroundLoad) stopAndVerify() {
	l.t.Helper()
	l.waitForProgress()
	l.stop()
	if spent := fetchSpentUnits(l.t, l.gateway.Load(), "busy"); spent != l.passCount.Load() {
		l.t.Errorf("%d calls passed and %d were charged", l.passCount.Load(), spent)
	}
}

// fetchSpentUnits returns the units that a principal of the first tier had spent before this call, which costs one.
func fetchSpentUnits(t *testing.T, gateway *client.Client, principal string) int64 {
	t.Helper()
	verdict, err := gateway.Consume(t.Context(), newRequest(principal, 1))
	requireNoError(t, err)
	return capacityUnits - verdict.RemainingUnits - 1
}
