package runner

import (
	"slices"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/testutil/faults"
	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/nemesis"
)

// buildPlan returns one episode for each list of a primary and an optional secondary fault.
func buildPlan(t *testing.T, seed uint64, duration time.Duration, episodes ...[]string) []nemesis.Episode {
	t.Helper()
	var plan []nemesis.Episode
	for i, names := range episodes {
		kinds, err := nemesis.SelectKinds(names, true)
		if err != nil {
			t.Fatal(err)
		}
		plan = append(plan,
			nemesis.Episode{Faults: kinds, Duration: duration, WaitForRecovery: true, Seed: seed<<8 + uint64(i)})
	}
	return plan
}

func runWithDefaults(t *testing.T, options Options) *Result {
	t.Helper()
	if options.Dir = t.TempDir(); options.Binary == "" {
		options.Binary = clustertest.BuildBinary(t, "faults")
	}
	result, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestGuaranteesHoldUnderEveryFault(t *testing.T) {
	t.Parallel()
	runs := map[string][][]string{
		"processes": {
			{"kill-leader", "delay"},
			{"kill-follower"},
			{"kill-majority"},
			{"kill-all", "clock-one"},
			{"terminate"},
			{"pause-leader"},
			{"pause-some"},
			{"clock-all"},
		},
		"network": {{"isolate-leader", "resize"}, {"one-way"}, {"bridge", "loss"}, {"split"}, {"flap", "transfer"}},
		"disks": {
			{"disk-hung"},
			{"disk-full"},
			{"power-cut"},
			{"lose-unsynced"},
			{"damage-log"},
			{"damage-snapshot"},
			{"wipe"},
		},
	}
	var covered []string
	for name, episodes := range runs {
		covered = append(covered, slices.Concat(episodes...)...)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := runWithDefaults(t, Options{Seed: 1, Plan: buildPlan(t, 1, 700*time.Millisecond, episodes...)})
			checkAllPassed(t, result)
			if t.Failed() || len(result.History.Faults) != len(episodes) {
				t.Errorf("the faults were %+v", result.History.Faults)
			}
		})
	}
	for _, kind := range nemesis.Kinds {
		if !slices.Contains(covered, kind.Name) {
			t.Errorf("no run has the fault %s", kind.Name)
		}
	}
}

func TestInjectedBugsAreDetected(t *testing.T) {
	t.Parallel()
	// A bug is visible only if requests arrive while the fault is active, which a busy machine can prevent. Each
	// further run holds the fault longer.
	const runs = 4
	for _, c := range []struct {
		sabotage faults.InjectedBug
		fault    string
		checkers []check.Checker
	}{
		{faults.NoDeduplication, "kill-leader", []check.Checker{check.ChargedOnce, check.Linearizable}},
		{faults.ReplyBeforeCommit, "isolate-leader", []check.Checker{check.Linearizable}},
		// NeverOverspent detects this too, but only if the machine sends requests faster than the refill rate.
		{faults.WallClockRefill, "clock-all", []check.Checker{check.ClusterTime}},
	} {
		t.Run(string(c.sabotage), func(t *testing.T) {
			t.Parallel()
			missed := map[string]bool{}
			for _, checker := range c.checkers {
				missed[checker.Name] = true
			}
			for seed := uint64(1); seed <= runs && len(missed) > 0; seed++ {
				result := runWithDefaults(t, Options{
					Seed:     seed,
					Sabotage: c.sabotage,
					Plan:     buildPlan(t, seed, time.Duration(seed)*1500*time.Millisecond, []string{c.fault}),
					// A cluster with an injected bug may never recover.
					Timeout: time.Duration(seed*seed) * 2 * time.Second,
				})
				for _, f := range result.Findings {
					if f.Outcome == check.Violated {
						delete(missed, f.Name)
					}
				}
			}
			if len(missed) > 0 {
				t.Errorf("in %d runs, these checkers found nothing: %v", runs, missed)
			}
		})
	}
}
