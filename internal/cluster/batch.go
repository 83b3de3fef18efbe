package cluster

import (
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

// commitStatus is what is known about whether proposals were committed. Its values are
// sent between nodes.
type commitStatus uint8

const (
	// statusNotApplied means that the proposals were not applied and never will be.
	statusNotApplied commitStatus = iota
	// statusUnknown means that the proposals may have been applied, or may be until their deadline.
	statusUnknown
	statusCommitted
)

// outcome is the result of one attempt to commit a call or a batch.
type outcome struct {
	status commitStatus
	// The other fields are set only for statusCommitted.
	index       uint64
	timestampMs int64
	results     []fsm.Result
}

// call is a group of proposals that are committed in the same log entry. A call without
// proposals commits an empty entry.
type call struct {
	proposals    []fsm.Proposal
	commandCount int
	sizeBytes    int
	// captureState sets envelope.captureState on the entry.
	captureState bool
	// isForwarded marks a call received from a follower, which must not be forwarded again.
	isForwarded bool

	// isClaimed is set once: by the batch loop to dequeue the call, or by the caller to cancel it.
	isClaimed atomic.Bool
	// done is closed after outcome is set.
	done    chan struct{}
	outcome outcome
}

func newCall(proposals ...fsm.Proposal) *call {
	c := &call{proposals: proposals, done: make(chan struct{}), sizeBytes: 1}
	for i := range proposals {
		c.commandCount += proposals[i].Len()
		c.sizeBytes += proposals[i].SizeBytes()
	}
	return c
}

func (c *call) setOutcome(result outcome) {
	c.outcome = result
	close(c.done)
}

// awaitOutcome waits for a queued call. On timeout it cancels the call, unless the
// batch loop has already dequeued it.
func (c *call) awaitOutcome(timeout <-chan time.Time) outcome {
	select {
	case <-c.done:
		return c.outcome
	case <-timeout:
	}
	if c.isClaimed.CompareAndSwap(false, true) {
		return outcome{status: statusNotApplied}
	}
	return outcome{status: statusUnknown}
}

// batch is the calls that form one log entry.
type batch struct {
	calls        []*call
	commandCount int
	sizeBytes    int
	captureState bool
}

func (b *batch) addCall(c *call) {
	b.calls = append(b.calls, c)
	b.commandCount += c.commandCount
	b.sizeBytes += c.sizeBytes
	b.captureState = b.captureState || c.captureState
}

func (b *batch) appendProposals(buf []byte) []byte {
	for _, c := range b.calls {
		for i := range c.proposals {
			buf = c.proposals[i].Append(buf)
		}
	}
	return buf
}

// completeCalls gives each call the batch's outcome, with that call's results only.
func (b *batch) completeCalls(result outcome) {
	remaining := result.results
	for _, c := range b.calls {
		if result.status == statusCommitted {
			result.results, remaining = remaining[:c.commandCount:c.commandCount], remaining[c.commandCount:]
		}
		c.setOutcome(result)
	}
}

// rejectForwardedCalls fails the calls that other nodes forwarded to this node, which
// is not the leader, and returns the remaining calls.
func (b *batch) rejectForwardedCalls() (local batch) {
	for _, c := range b.calls {
		if c.isForwarded {
			c.setOutcome(outcome{status: statusNotApplied})
		} else {
			local.addCall(c)
		}
	}
	return local
}
