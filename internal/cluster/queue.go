package cluster

import (
	"slices"
	"sync"
)

const (
	// maxQueueBytes bounds the total size of the proposals that are queued on one node.
	maxQueueBytes = 64 << 20
	// maxBatchBytes is the size at which a batch is closed. Its last call may exceed it.
	maxBatchBytes = 512 << 10
)

// queue holds the calls that wait for the next batch. Only the batch loop removes calls.
type queue struct {
	mu        sync.Mutex
	calls     []*call
	sizeBytes int
	// becameNonEmpty has capacity 1, and is signaled when a call is added to an empty queue.
	becameNonEmpty chan struct{}
}

func newQueue() *queue { return &queue{becameNonEmpty: make(chan struct{}, 1)} }

// pushCall appends c, or reports false if that would exceed maxQueueBytes.
func (q *queue) pushCall(c *call) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sizeBytes+c.sizeBytes > maxQueueBytes {
		return false
	}
	q.calls, q.sizeBytes = append(q.calls, c), q.sizeBytes+c.sizeBytes
	if len(q.calls) == 1 {
		notifyWaiter(q.becameNonEmpty)
	}
	return true
}

// waitForCall returns when a call is queued or stop is closed.
func (q *queue) waitForCall(stop <-chan struct{}) {
	for q.countCalls() == 0 {
		select {
		case <-q.becameNonEmpty:
		case <-stop:
			return
		}
	}
}

func (q *queue) countCalls() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.calls)
}

// popBatch removes the oldest calls, and returns those that are not cancelled as a batch.
func (q *queue) popBatch() batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	var next batch
	poppedCount := 0
	for ; poppedCount < len(q.calls) && next.sizeBytes < maxBatchBytes; poppedCount++ {
		c := q.calls[poppedCount]
		q.sizeBytes -= c.sizeBytes
		if c.isClaimed.CompareAndSwap(false, true) {
			next.addCall(c)
		}
	}
	remainingCount := copy(q.calls, q.calls[poppedCount:])
	clear(q.calls[remainingCount:])
	q.calls = q.calls[:remainingCount]
	return next
}

// dropCancelledCalls frees the capacity of calls whose callers have timed out.
func (q *queue) dropCancelledCalls() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.calls = slices.DeleteFunc(q.calls, func(c *call) bool {
		isCancelled := c.isClaimed.Load()
		if isCancelled {
			q.sizeBytes -= c.sizeBytes
		}
		return isCancelled
	})
}
