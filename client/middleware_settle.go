package client

import "sync"

// maxBackgroundSettlements bounds the settlements that outlive their handlers.
const maxBackgroundSettlements = 1024

// backgroundSettlements runs the middleware's settlements after their handlers have
// returned, because net/http completes a response only then. The zero value is ready for use.
type backgroundSettlements struct {
	mu           sync.Mutex
	runningCount int
	closed       bool
	running      sync.WaitGroup
}

// runSettlement calls settle in a new goroutine. At maxBackgroundSettlements, or after
// drainSettlements, it calls settle synchronously, so that none is dropped.
func (b *backgroundSettlements) runSettlement(settle func()) {
	b.mu.Lock()
	if b.closed || b.runningCount == maxBackgroundSettlements {
		b.mu.Unlock()
		settle()
		return
	}
	defer b.mu.Unlock()
	b.runningCount++
	b.running.Go(func() {
		settle()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.runningCount--
	})
}

// drainSettlements waits for the running settlements, each of which ends within Config.Timeout.
func (b *backgroundSettlements) drainSettlements() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.running.Wait()
}
