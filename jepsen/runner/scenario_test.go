package runner

import (
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

func checkAllPassed(t *testing.T, result *Result) {
	t.Helper()
	for _, findings := range result.Findings {
		if findings.Outcome != check.Passed {
			t.Errorf("%s is %s: %q", findings.Name, findings.Outcome, findings.Details)
		}
	}
}

func TestGuaranteesHoldDuringUpgrade(t *testing.T) {
	t.Parallel()
	checkAllPassed(t, runWithDefaults(t, Options{
		Scenario:       history.Upgrade,
		PreviousBinary: clustertest.BuildPreviousReleaseBinary(t, "faults"),
		Seed:           1,
		Plan: buildPlan(t, 1, 400*time.Millisecond, []string{"kill-leader"}, []string{"isolate-leader"},
			[]string{"kill-all"}),
	}))
}

func TestGuaranteesHoldWithFullTables(t *testing.T) {
	t.Parallel()
	checkAllPassed(t, runWithDefaults(t, Options{
		Scenario: history.FullTables, Seed: 1,
		Plan: buildPlan(t, 1, 700*time.Millisecond, []string{"kill-leader"}, []string{"kill-all"}),
	}))
}

// The previous release lets one caller occupy a whole table.
func TestMissingIsolationIsDetected(t *testing.T) {
	t.Parallel()
	result := runWithDefaults(t,
		Options{Scenario: history.FullTables, Binary: clustertest.BuildPreviousReleaseBinary(t, "faults")})
	if findings := check.Run(result.History, check.CallersIsolated)[0]; findings.Outcome != check.Violated {
		t.Errorf("expected a violation: %+v", findings)
	}
}
