package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/jepsen/comparison"
	"github.com/quorumgate/quorumgate/jepsen/measure"
)

// newMeasurementCommand returns a command that calls run and fails if a target is missed.
func newMeasurementCommand(
	w *workspace,
	name, short string,
	run func(*cobra.Command, measure.Setup) ([]measure.Target, error),
) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			binary, binaryErr := w.resolveBinary(cmd)
			dir, directoryErr := w.createRunDirectory(name)
			if err := errors.Join(binaryErr, directoryErr); err != nil {
				return err
			}
			targets, err := run(cmd,
				measure.Setup{Binary: binary, Dir: filepath.Join(dir, "cluster"), Out: cmd.OutOrStdout()})
			for _, target := range targets {
				outcome := "met"
				if !target.Met {
					outcome, err = "MISSED", fmt.Errorf("a target was missed; the nodes' logs and data are in %s", dir)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "%-7s %s\n        %s\n", outcome, target.Claim, target.Measured)
			}
			if err != nil {
				return err
			}
			return os.RemoveAll(dir)
		},
	}
}

func newFailoverCommand(w *workspace) *cobra.Command {
	var rounds int
	const short = "Measure the pause when the leader is killed, terminated or suspended, and in a rolling restart"
	cmd := newMeasurementCommand(w, "failover", short,
		func(cmd *cobra.Command, setup measure.Setup) ([]measure.Target, error) {
			if rounds < 1 {
				return nil, fmt.Errorf("--rounds is %d; it must be at least 1", rounds)
			}
			return measure.RunFailover(cmd.Context(), setup, rounds)
		},
	)
	cmd.Flags().IntVar(&rounds, "rounds", 20, "number of rounds for each kind of leader failure")
	return cmd
}

func newSaturationCommand(w *workspace) *cobra.Command {
	var evidenceMiB int64
	cmd := newHeavyLoadCommand(w, "saturation", "Track elections, memory and disk usage under maximum load",
		func(ctx context.Context, setup measure.Setup, traffic measure.Traffic) ([]measure.Target, error) {
			setup.EvidenceMaxBytes = evidenceMiB << 20
			return measure.RunSaturation(ctx, setup, traffic)
		}, measure.Traffic{Connections: 256, Length: 10 * time.Minute})
	cmd.Flags().Int64Var(&evidenceMiB, "evidence-mib", 0,
		"evidence.max_bytes of the nodes in MiB; a low value exercises retention (default: the nodes' default)")
	return cmd
}

func newOverloadCommand(w *workspace) *cobra.Command {
	// A generator that shares the machine can overload the cluster only with batches.
	return newHeavyLoadCommand(w, "overload",
		"Find the peak, then offer three times as much from many callers, then from one", measure.RunOverload,
		measure.Traffic{Connections: 2048, Batch: 100, Length: 6 * time.Second})
}

func newHeavyLoadCommand(w *workspace, name, short string,
	run func(context.Context, measure.Setup, measure.Traffic) ([]measure.Target, error), traffic measure.Traffic,
) *cobra.Command {
	cmd := newMeasurementCommand(w, name, short,
		func(cmd *cobra.Command, setup measure.Setup) ([]measure.Target, error) {
			if traffic.Length <= 0 {
				return nil, fmt.Errorf("--length is %v; it must be greater than zero", traffic.Length)
			}
			return run(cmd.Context(), setup, traffic)
		},
	)
	cmd.Flags().DurationVar(&traffic.Length, "length", traffic.Length, "duration of each load")
	cmd.Flags().IntVar(&traffic.Connections, "connections", traffic.Connections, "maximum number of calls in flight")
	cmd.Flags().IntVar(&traffic.Batch, "batch", traffic.Batch, "requests per call; 0 disables batching")
	return cmd
}

func newRedisCommand(w *workspace) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "redis",
		Short: "Kill the leader of quorumgate and of Redis with Sentinel under the same load",
		Args:  cobra.NoArgs,
	}
	rounds := cmd.Flags().Int("rounds", 5, "kills for each system in each scenario")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *rounds < 1 {
			return fmt.Errorf("--rounds is %d; it must be at least 1", *rounds)
		}
		binary, err := w.resolveFaultsBinary(cmd)
		if err != nil {
			return err
		}
		table := newTable(cmd.OutOrStdout())
		fmt.Fprintf(table, "A bucket of %d units, drained at %d a second; where replication lags, by %v each way.\n",
			comparison.CapacityUnits, comparison.RequestsPerSecond, comparison.Lag)
		fmt.Fprintln(table, "scenario\tsystem\tunits beyond the limit, each round\toutage: median\tworst\terrors")
		systems := []comparison.System{comparison.NewQuorumgate(binary), comparison.Redis, comparison.DurableRedis}
		for _, scenario := range comparison.Scenarios {
			for _, system := range systems {
				row, err := runComparisonRounds(cmd, w, system, scenario, *rounds)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", system.Name, scenario.Name, err)
				}
				fmt.Fprintf(table, "%s\t%s\t%s\n", scenario.Name, system.Name, row)
			}
		}
		return table.Flush()
	}
	return cmd
}

func runComparisonRounds(
	cmd *cobra.Command,
	w *workspace,
	system comparison.System,
	scenario comparison.Scenario,
	rounds int,
) (row string, err error) {
	var excess []int64
	var outagesMs []float64
	var errorCount int64
	var notes string
	for range rounds {
		dir, err := w.createRunDirectory("redis")
		if err != nil {
			return "", err
		}
		outcome, err := comparison.RunRound(cmd.Context(), system, scenario, dir)
		if err != nil {
			return "", err
		}
		cmd.PrintErrf("%s, %s: %d units beyond the limit, %.0f ms outage\n",
			system.Name, scenario.Name, outcome.ExcessUnits, outcome.OutageMs)
		excess = append(excess, outcome.ExcessUnits)
		outagesMs = append(outagesMs, outcome.OutageMs)
		errorCount += outcome.ErrorCount
		notes += outcome.Note
	}
	medianMs, worstMs := measure.ComputeMedian(outagesMs), slices.Max(outagesMs)
	return fmt.Sprintf("%v\t%.0f ms\t%.0f ms\t%d%s", excess, medianMs, worstMs, errorCount, notes), nil
}
