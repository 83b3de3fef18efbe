package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/runner"
)

func newSoakCommand(w *workspace) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "soak",
		Short: "Run many short seeds, and keep the files of the failed runs",
		Args:  cobra.NoArgs,
	}
	config := newRunConfig(w, cmd, 4*time.Second, history.Standard)
	first := cmd.Flags().Uint64("first", 1, "the first `seed`")
	runs := cmd.Flags().Uint64("runs", 200, "number of seeds to run")
	parallel := cmd.Flags().
		Int("parallel", min(2*runtime.NumCPU(), 8), "number of concurrent clusters (one with --netns)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *runs < 1 || *parallel < 1 {
			return errors.New("--runs and --parallel must be at least 1")
		}
		if config.netns {
			*parallel = 1
		}
		return config.validateAndRun(cmd, func() error {
			ctx := cmd.Context()
			summary := &soakSummary{
				out:             cmd.OutOrStdout(),
				plannedRunCount: *runs,
				start:           time.Now(),
				faultCounts:     map[string]int{},
			}
			var group errgroup.Group
			group.SetLimit(*parallel)
			for seed := *first; seed-*first < *runs && ctx.Err() == nil; seed++ {
				scenario := config.scenarios[seed%uint64(len(config.scenarios))]
				group.Go(func() error {
					result, dir, err := config.runSeed(ctx, seed, scenario, nil)
					if err != nil && ctx.Err() != nil ||
						summary.recordRun(seed, config.formatCommand(seed, scenario), dir, result, err) {
						return os.RemoveAll(dir)
					}
					return nil
				})
			}
			return errors.Join(group.Wait(), summary.printTotals(), ctx.Err())
		})
	}
	return cmd
}

// soakSummary prints each finished run and accumulates the totals.
type soakSummary struct {
	out             io.Writer
	plannedRunCount uint64
	start           time.Time

	mu                                  sync.Mutex
	runCount, attemptCount, changeCount int
	faultCounts                         map[string]int
	failures                            []string
}

// recordRun records and prints one run, and reports whether it passed.
func (s *soakSummary) recordRun(seed uint64, command, dir string, result *runner.Result, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runCount++
	fmt.Fprintf(s.out, "%3d/%d seed %d ", s.runCount, s.plannedRunCount, seed)
	if err != nil {
		fmt.Fprintf(s.out, "could not be run: %v\n", err)
		s.failures = append(s.failures, fmt.Sprintf("%s  # not run; see %s", command, dir))
		return false
	}
	h := result.History
	s.attemptCount, s.changeCount = s.attemptCount+len(h.Attempts), s.changeCount+len(h.Changes)
	var kinds []string
	for _, fault := range h.Faults {
		kinds = append(kinds, fault.Kind)
		for kind := range strings.SplitSeq(fault.Kind, " + ") {
			s.faultCounts[kind]++
		}
	}
	fmt.Fprintf(s.out, "%s in %.1fs, %d attempts: %s\n",
		result.Outcome(), h.End.Seconds(), len(h.Attempts), strings.Join(kinds, ", "))
	for _, f := range result.Findings {
		if f.Outcome != check.Passed {
			fmt.Fprintf(s.out, "    %s: %s\n", f.Name, f.Details[0])
		}
	}
	if result.Outcome() != check.Passed {
		s.failures = append(s.failures,
			fmt.Sprintf("%s  # %s; see %s", command, result.Outcome(), filepath.Join(dir, reportFile)))
	}
	return result.Outcome() == check.Passed
}

func (s *soakSummary) printTotals() error {
	var faults []string
	for _, kind := range slices.Sorted(maps.Keys(s.faultCounts)) {
		faults = append(faults, fmt.Sprintf("%d %s", s.faultCounts[kind], kind))
	}
	fmt.Fprintf(s.out, "\n%d of %d runs passed in %v, with %d attempts and %d changes of policy or tier\nfaults: %s\n",
		s.runCount-len(s.failures), s.runCount, time.Since(s.start).Round(time.Second),
		s.attemptCount, s.changeCount, strings.Join(faults, ", "))
	if len(s.failures) > 0 {
		return fmt.Errorf("%d of the runs did not pass:\n%s", len(s.failures), strings.Join(s.failures, "\n"))
	}
	return nil
}
