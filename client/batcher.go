package client

import (
	"slices"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

const (
	// maxBatchBytes bounds the encoded requests of one batch. A larger request is sent by itself.
	maxBatchBytes = 512 << 10
	// maxQueuedCalls bounds the calls that wait for a sender.
	maxQueuedCalls = 100_000
	// targetSenderCount lets the cluster parse one batch while it commits the other. Each batch costs a
	// commit, so a second batch is sent only if it is full, or if fewer than smallBatchCalls calls are in
	// flight.
	targetSenderCount = 2
	smallBatchCalls   = 8
	// stallTimeout is the time without a batch being sent after which another sender starts.
	stallTimeout = 20 * time.Millisecond
)

// batcher combines concurrent calls into batches. Under light load a call is sent immediately; otherwise
// it is sent with all calls that arrive until a sender is free. One timer expires the calls that pass
// their deadline.
type batcher struct {
	maxSenders int
	timeout    time.Duration
	// sendBatch finishes every call, and may overwrite the slice.
	sendBatch func([]*call)

	mu sync.Mutex
	// queue is in order of deadline, and so is each sender's batch.
	queue      []*call
	senders    []*sender
	lastSentAt time.Time
	timer      *time.Timer
	// timerDeadline is zero while the timer is stopped.
	timerDeadline time.Time
}

type sender struct{ batch []*call }

// enqueueCall queues a call and sets its deadline. It returns false if the queue is full.
func (b *batcher) enqueueCall(c *call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) >= maxQueuedCalls {
		return false
	}
	now := time.Now()
	c.deadline = now.Add(b.timeout)
	b.queue = append(b.queue, c)
	b.scheduleTimer(c.deadline)
	b.startSenderIfNeeded(now)
	return true
}

// startSenderIfNeeded starts a sender if the queue should be sent now. The caller must hold mu.
func (b *batcher) startSenderIfNeeded(now time.Time) {
	if len(b.queue) == 0 || len(b.senders) >= b.maxSenders {
		return
	}
	if stallDeadline := b.lastSentAt.Add(stallTimeout); !b.shouldSend(nil) && now.Before(stallDeadline) {
		b.scheduleTimer(stallDeadline)
		return
	}
	s := &sender{}
	b.senders, b.lastSentAt = append(b.senders, s), now
	go b.runSender(s)
}

// shouldSend reports whether to send the queue while the batches of senders other than self are in flight.
// The caller must hold mu.
func (b *batcher) shouldSend(self *sender) bool {
	others, calls := 0, 0
	for _, s := range b.senders {
		if s != self {
			others, calls = others+1, calls+len(s.batch)
		}
	}
	return others < targetSenderCount && (calls < smallBatchCalls || len(b.queue) >= api.MaxBatchRequests)
}

func (b *batcher) runSender(s *sender) {
	for batch := b.dequeueBatch(s); batch != nil; batch = b.dequeueBatch(s) {
		b.sendBatch(batch)
	}
}

// dequeueBatch returns a sender's next batch, or removes the sender and returns nil.
func (b *batcher) dequeueBatch(s *sender) []*call {
	b.mu.Lock()
	defer b.mu.Unlock()
	// An additional sender continues only while the queue exceeds one batch.
	callCount := countBatchableCalls(b.queue)
	if callCount == 0 || (!b.shouldSend(s) && s.batch != nil && callCount == len(b.queue)) {
		b.senders = slices.DeleteFunc(b.senders, func(other *sender) bool { return other == s })
		b.startSenderIfNeeded(time.Now())
		return nil
	}
	s.batch, b.lastSentAt = append(s.batch[:0], b.queue[:callCount]...), time.Now()
	b.queue = slices.Delete(b.queue, 0, callCount)
	b.startSenderIfNeeded(b.lastSentAt)
	return slices.Clone(s.batch)
}

// scheduleTimer makes the timer fire no later than deadline. The caller must hold mu.
func (b *batcher) scheduleTimer(deadline time.Time) {
	if !b.timerDeadline.IsZero() && !deadline.Before(b.timerDeadline) {
		return
	}
	if b.timerDeadline = deadline; b.timer == nil {
		b.timer = time.AfterFunc(time.Until(deadline), b.handleTimer)
	} else {
		b.timer.Reset(time.Until(deadline))
	}
}

func (b *batcher) handleTimer() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.timerDeadline = time.Time{}
	b.queue = slices.Delete(b.queue, 0, b.expireCalls(b.queue, now))
	for _, s := range b.senders {
		b.expireCalls(s.batch, now)
	}
	b.startSenderIfNeeded(now)
}

// expireCalls aborts the leading calls whose deadline has passed, returns their number, and schedules the
// timer for the next deadline.
func (b *batcher) expireCalls(calls []*call, now time.Time) int {
	for i, c := range calls {
		if now.Before(c.deadline) {
			b.scheduleTimer(c.deadline)
			return i
		}
		c.abort(errTimeout)
	}
	return len(calls)
}

// countBatchableCalls returns how many leading calls fit in one batch, which is at least one if calls is
// not empty.
func countBatchableCalls(calls []*call) int {
	size := 0
	for i, c := range calls {
		size += len(c.body)
		if i == api.MaxBatchRequests || (i > 0 && size > maxBatchBytes) {
			return i
		}
	}
	return len(calls)
}
