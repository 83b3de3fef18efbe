package cluster

import (
	"fmt"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

const reasonStaleView = "this node is behind the cluster's configuration"

// UnavailableError reports that a proposal or a read got no result.
type UnavailableError struct {
	Reason string
	// Overloaded is true if the node's proposal queue was full.
	Overloaded bool
	// MayHaveApplied is false only if it is certain that nothing was or will be applied.
	MayHaveApplied bool
}

func (e *UnavailableError) Error() string { return e.Reason }

// SubmitResult holds the results of a proposal, one per command.
type SubmitResult struct {
	Results []fsm.Result
	// Resent is true if an earlier attempt, whose commit status is unknown, may also have been applied.
	Resent bool
}

var reasonQueueFull = fmt.Sprintf("too many requests are waiting on this node: the proposal queue is full "+
	"(maximum %d MiB)", maxQueueBytes>>20)

// submitProposal implements Node.Submit.
func (p *proposer) submitProposal(
	deadline time.Time, buildProposal func(*fsm.View) fsm.Proposal,
) (SubmitResult, error) {
	if p.health.isUnavailable() {
		return SubmitResult{}, &UnavailableError{Reason: p.health.findConsensusProblem()}
	}
	published := p.machine.published.Load()
	timeout := time.Until(deadline)
	// A retry must be applied within the idempotency window of the first attempt.
	if policy := published.view.Policy; policy != nil && timeout.Milliseconds() >= policy.IdempotencyWindowMs {
		timeout = time.Duration(policy.IdempotencyWindowMs) * time.Millisecond
		deadline = time.Now().Add(timeout)
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	proposal := buildProposal(published.view)
	var resent bool
	for time.Now().Before(deadline) && p.ctx.Err() == nil {
		if err := published.view.CheckLevel(proposal.Level, "this command"); err != nil {
			return SubmitResult{}, &UnavailableError{Reason: err.Error(), MayHaveApplied: resent}
		}
		proposal.DeadlineMs = p.commits.convertToClusterMs(deadline)
		c := newCall(proposal)
		if !p.queue.pushCall(c) {
			return SubmitResult{}, &UnavailableError{Reason: reasonQueueFull, Overloaded: true, MayHaveApplied: resent}
		}
		attempt := c.awaitOutcome(timer.C)
		resent = resent || attempt.status == statusUnknown
		switch results := attempt.results; {
		case attempt.status != statusCommitted, len(results) > 0 && results[0].Status == fsm.Expired:
			// Retry until the deadline.
		case len(results) > 0 && results[0].Status == fsm.Stale:
			select {
			case <-published.replaced:
				published = p.machine.published.Load()
				proposal = buildProposal(published.view)
			case <-timer.C:
				return SubmitResult{}, &UnavailableError{Reason: reasonStaleView, MayHaveApplied: resent}
			}
		default:
			return SubmitResult{Results: results, Resent: resent}, nil
		}
	}
	return SubmitResult{}, &UnavailableError{Reason: p.health.describeTimeout(), MayHaveApplied: resent}
}

// submitOnce queues c and waits for its outcome. It neither retries nor checks the node's health.
func (p *proposer) submitOnce(c *call) outcome {
	if !p.queue.pushCall(c) {
		return outcome{status: statusNotApplied}
	}
	timer := time.NewTimer(p.options.ProposalTimeout)
	defer timer.Stop()
	return c.awaitOutcome(timer.C)
}
