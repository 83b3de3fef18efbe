package check

import (
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// A new leader may start at the previous leader's last timestamp. That loses time, which is allowed.
func TestEqualTimestampsAcrossFailoverAreValid(t *testing.T) {
	newAttempt := func(id string, start time.Duration) history.Attempt {
		return history.Attempt{
			Span: history.Span{Start: start, End: start + time.Millisecond}, Request: history.Request{ID: id},
			Result: history.Decided, Verdict: api.Verdict{DecidedAtMs: 1000},
		}
	}
	before, after := newAttempt("before", 0), newAttempt("after", 30*time.Millisecond)
	for _, attempts := range [][]history.Attempt{{before, after}, {after, before}} {
		if findings := Run(&history.History{Attempts: attempts}, ClusterTime)[0]; findings.Outcome != Passed {
			t.Errorf("expected no violation: %+v", findings)
		}
	}
}
