package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/nemesis"
	"github.com/quorumgate/quorumgate/jepsen/runner"
)

const (
	reportFile  = "report.html"
	historyFile = "history.json"
)

func newRunCommand(w *workspace) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jepsen",
		Short: "Run a cluster under load and seeded faults, and check its responses",
		Args:  cobra.NoArgs,
	}
	config := newRunConfig(w, cmd, 20*time.Second, history.Scenarios...)
	seed := cmd.Flags().Uint64("seed", 0, "the seed of the faults and the load (default: a random one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return config.validateAndRun(cmd, func() error {
			if !cmd.Flags().Changed("seed") {
				*seed = rand.Uint64N(1_000_000)
			}
			var failures []error
			for _, scenario := range config.scenarios {
				if err := config.runAndPrint(cmd, *seed, scenario); err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", scenario, err))
				}
				if cmd.Context().Err() != nil {
					break
				}
			}
			return errors.Join(failures...)
		})
	}
	return cmd
}

func (c *runConfig) runAndPrint(cmd *cobra.Command, seed uint64, scenario history.Scenario) error {
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "seed %d: %s\n", seed, c.formatCommand(seed, scenario))
	result, dir, err := c.runSeed(cmd.Context(), seed, scenario, func(f history.Fault, verdicts int) {
		fmt.Fprintf(out, "%6.1fs %6d verdicts  %s: %s\n", f.End.Seconds(), verdicts, f.Kind, f.Detail)
	})
	if err != nil {
		return err
	}
	defer fmt.Fprintln(out, "report:", filepath.Join(dir, reportFile))
	return printFindings(out, result)
}

func newCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Check a run's " + historyFile + " again",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := history.Load(args[0])
			if err != nil {
				return err
			}
			return printFindings(cmd.OutOrStdout(), runner.CheckHistory(h))
		},
	}
}

func newFaultsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "faults",
		Short: "List the kinds of fault",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			table := newTable(cmd.OutOrStdout())
			for _, kind := range nemesis.Kinds {
				fmt.Fprintf(table, "%s\t%s\n", kind.Name, kind.Description)
			}
			return table.Flush()
		},
	}
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// printFindings returns an error unless every checker passed.
func printFindings(out io.Writer, result *runner.Result) error {
	for _, f := range result.Findings {
		fmt.Fprintf(out, "%-12s  %-26s %s\n", f.Outcome, f.Name, f.Summary)
		for _, detail := range f.Details {
			fmt.Fprintln(out, "    "+detail)
		}
	}
	if outcome := result.Outcome(); outcome != check.Passed {
		return fmt.Errorf("seed %d: %s", result.History.Seed, outcome)
	}
	return nil
}
