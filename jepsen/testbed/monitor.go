package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

const (
	// DefaultTimeout bounds each wait for a cluster without active faults. It is generous, so that a busy machine
	// does not fail a run.
	DefaultTimeout = 30 * time.Second

	retryInterval  = 30 * time.Millisecond
	pollInterval   = 100 * time.Millisecond
	pollTimeout    = 500 * time.Millisecond
	digestInterval = time.Second
	digestTimeout  = 5 * time.Second
)

// ErrTimeout is wrapped by the error of a wait that timed out.
var ErrTimeout = errors.New("timeout")

// MonitorMembers periodically records the members' status and state digests until ctx is done.
func (t *Testbed) MonitorMembers(ctx context.Context) {
	var group sync.WaitGroup
	runPeriodically := func(period time.Duration, task func()) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(period):
				task()
			}
		}
	}
	group.Go(func() { runPeriodically(pollInterval, func() { t.PollMembers(ctx) }) })
	runPeriodically(digestInterval, func() { _ = t.RecordStateDigests(ctx) }) // Under faults there may be no quorum.
	group.Wait()
}

// PollMembers fetches each member's local status, and records the responses.
func (t *Testbed) PollMembers(ctx context.Context) history.Poll {
	poll, targets := history.Poll{Span: history.Span{Start: t.Recorder.Now()}}, t.ListEndpoints()
	responses := make([][]api.NodeStatus, len(targets))
	var group sync.WaitGroup
	for i, target := range targets {
		group.Go(func() {
			if status, err := t.API.FetchStatus(ctx, target, "local=true", pollTimeout); err == nil {
				responses[i] = status.Nodes
			}
		})
	}
	group.Wait()
	poll.Nodes, poll.End = slices.Concat(responses...), t.Recorder.Now()
	poll.Complete = len(poll.Nodes) == len(targets)
	t.Recorder.Update(func(h *history.History) { h.Polls = append(h.Polls, poll) })
	return poll
}

// RecordStateDigests records the members' state digests. It returns an error unless every member reported a digest
// for the same log index.
func (t *Testbed) RecordStateDigests(ctx context.Context) error {
	start, targets := t.Recorder.Now(), t.ListEndpoints()
	status, err := t.API.FetchStatus(ctx, targets[int(start/digestInterval)%len(targets)], "digest=true", digestTimeout)
	if err != nil {
		return err
	}
	poll := history.Poll{Span: history.Span{Start: start, End: t.Recorder.Now()}, Nodes: status.Nodes}
	t.Recorder.Update(func(h *history.History) { h.Polls = append(h.Polls, poll) })
	matchingCount := 0
	for _, node := range status.Nodes {
		if node.StateDigest != "" && node.StateIndex == status.Nodes[0].StateIndex {
			matchingCount++
		}
	}
	if matchingCount < len(targets) {
		return fmt.Errorf("%d of %d members reported a state digest for one index", matchingCount, len(targets))
	}
	return nil
}

// FindLeader returns the name of the leader with the highest term in poll, or "".
func FindLeader(poll history.Poll) string {
	var leader api.NodeStatus
	for _, node := range poll.Nodes {
		if node.Role == api.RoleLeader && node.Term > leader.Term {
			leader = node
		}
	}
	return leader.Name
}

// WaitUntil retries check until it returns nil, for at most DefaultTimeout. description names the awaited condition
// in the error.
func WaitUntil(ctx context.Context, description string, check func() error) error {
	return waitWithTimeout(ctx, DefaultTimeout, description, check)
}

// WaitUntil is like the function WaitUntil, with Options.Timeout as the timeout.
func (t *Testbed) WaitUntil(ctx context.Context, description string, check func() error) error {
	return waitWithTimeout(ctx, t.Timeout, description, check)
}

func waitWithTimeout(ctx context.Context, timeout time.Duration, description string, check func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		checkErr := check()
		switch {
		case checkErr == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Now().After(deadline):
			return fmt.Errorf("%w: waited %v for %s: %w", ErrTimeout, timeout, description, checkErr)
		}
		time.Sleep(retryInterval)
	}
}

// WaitForVerdict waits until the workload gets a verdict for an attempt that starts after this call.
func (t *Testbed) WaitForVerdict(ctx context.Context) error {
	from := t.Recorder.Now()
	return t.WaitUntil(ctx, "a verdict", func() error {
		if t.Recorder.Progress().LastSent < from {
			return errors.New("every attempt fails")
		}
		return nil
	})
}

// WaitForConvergence waits until every member is a ready voter and has applied an entry that was created after this
// call.
func (t *Testbed) WaitForConvergence(ctx context.Context) error {
	if err := t.WaitForVerdict(ctx); err != nil {
		return err
	}
	var targetIndex uint64
	return t.WaitUntil(ctx, "every member to catch up", func() error {
		poll := t.PollMembers(ctx)
		if !poll.Complete {
			return fmt.Errorf("%d of %d members responded", len(poll.Nodes), len(t.Members()))
		}
		if targetIndex == 0 {
			for _, node := range poll.Nodes {
				targetIndex = max(targetIndex, node.AppliedIndex)
			}
		}
		for _, node := range poll.Nodes {
			if !node.Ready || !node.Voter || node.AppliedIndex < targetIndex {
				return fmt.Errorf("index %d is committed, and %s reports %+v", targetIndex, node.Name, node)
			}
		}
		return nil
	})
}
