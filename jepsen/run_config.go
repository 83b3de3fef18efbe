package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/testutil/faults"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/nemesis"
	"github.com/quorumgate/quorumgate/jepsen/netns"
	"github.com/quorumgate/quorumgate/jepsen/report"
	"github.com/quorumgate/quorumgate/jepsen/runner"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

const (
	// maxLength keeps a history, which is held in memory, under a million attempts.
	maxLength = 30 * time.Minute
	// hubEnvVar passes the namespace prefix to the child process that runs in the hub.
	hubEnvVar = "QUORUMGATE_JEPSEN_HUB"
)

// runConfig has the flags that the root and soak commands share, and the values derived from them.
type runConfig struct {
	*workspace
	length        time.Duration
	faultNames    []string
	sabotage      string
	netns         bool
	scenarioNames []string

	kinds          []nemesis.Kind
	namespaces     *netns.Network
	scenarios      []history.Scenario
	previousBinary string
}

func newRunConfig(w *workspace, cmd *cobra.Command, length time.Duration, defaults ...history.Scenario) *runConfig {
	c := &runConfig{workspace: w}
	for _, scenario := range defaults {
		c.scenarioNames = append(c.scenarioNames, string(scenario))
	}
	cmd.Flags().DurationVar(&c.length, "length", length, "approximate total duration of a run's faults")
	cmd.Flags().StringSliceVar(&c.faultNames, "faults", nil, "the `kinds` of fault to inject (default: all)")
	cmd.Flags().StringSliceVar(&c.scenarioNames, "scenario", c.scenarioNames,
		fmt.Sprintf("the `scenarios` to run, of %v", history.Scenarios))
	cmd.Flags().StringVar(&c.sabotage, "sabotage", "",
		fmt.Sprintf("inject a `bug` to test the checkers, one of %v", faults.InjectedBugs))
	cmd.Flags().
		BoolVar(&c.netns, "netns", false, "use network namespaces and nftables instead of proxies (needs root)")
	return c
}

// validateAndRun validates the flags and calls run. With --netns, it instead creates the namespaces and executes this
// command again in their hub, from which the nodes are reachable.
func (c *runConfig) validateAndRun(cmd *cobra.Command, run func() error) (err error) {
	if c.length <= 0 || c.length > maxLength {
		return fmt.Errorf("--length is %v; it must be greater than zero and at most %v", c.length, maxLength)
	}
	if c.sabotage != "" && !slices.Contains(faults.InjectedBugs, faults.InjectedBug(c.sabotage)) {
		return fmt.Errorf("--sabotage is %q; it must be one of %v", c.sabotage, faults.InjectedBugs)
	}
	if c.kinds, err = nemesis.SelectKinds(c.faultNames, !c.netns); err != nil {
		return err
	}
	if c.binary, err = c.resolveFaultsBinary(cmd); err != nil {
		return err
	}
	if err := c.selectScenarios(cmd); err != nil {
		return err
	}
	if !c.netns {
		return run()
	}
	if prefix := os.Getenv(hubEnvVar); prefix != "" {
		c.namespaces = &netns.Network{Prefix: prefix}
		return run()
	}
	return c.reexecuteInHub(cmd)
}

// selectScenarios validates --scenario, and builds the previous release if a scenario needs it.
func (c *runConfig) selectScenarios(cmd *cobra.Command) (err error) {
	isExplicit := cmd.Flags().Changed("scenario")
	if c.sabotage != "" && !isExplicit {
		c.scenarioNames = []string{string(history.Standard)}
	}
	if len(c.scenarioNames) == 0 {
		return fmt.Errorf("--scenario is empty; it must name at least one of %v", history.Scenarios)
	}
	for _, name := range c.scenarioNames {
		scenario := history.Scenario(name)
		if !slices.Contains(history.Scenarios, scenario) {
			return fmt.Errorf("--scenario is %q; it must be one of %v", name, history.Scenarios)
		}
		if scenario == history.Upgrade {
			cmd.PrintErrln("building the previous release")
			c.previousBinary, err = localcluster.BuildPreviousRelease(cmd.Context(),
				filepath.Join(c.outputDirectory, "bin"), "faults")
			if errors.Is(err, localcluster.ErrNoReleaseCommit) && !isExplicit {
				cmd.PrintErrln("skipping the scenario upgrade:", err)
				continue
			} else if err != nil {
				return err
			}
		}
		c.scenarios = append(c.scenarios, scenario)
	}
	return nil
}

func (c *runConfig) reexecuteInHub(cmd *cobra.Command) error {
	self, err := os.Executable()
	if err := errors.Join(err, netns.CheckAvailable()); err != nil {
		return err
	}
	network := netns.Network{Prefix: fmt.Sprintf("jepsen%d", os.Getpid())}
	if err = network.Create(testbed.MaxNodeCount); err == nil {
		argv := slices.Concat(network.BuildCommandPrefix(netns.Hub), []string{self}, os.Args[1:],
			[]string{"--binary", c.binary})
		child := exec.CommandContext(cmd.Context(), argv[0], argv[1:]...)
		child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
		child.Env = append(os.Environ(), hubEnvVar+"="+network.Prefix)
		child.Stdout, child.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
		if err = child.Run(); err != nil {
			err = fmt.Errorf("in the namespaces: %w", err)
		}
	}
	return errors.Join(err, network.Delete())
}

// runSeed executes one run, and writes its report, history and cluster files to the returned directory.
func (c *runConfig) runSeed(
	ctx context.Context, seed uint64, scenario history.Scenario, onFault func(history.Fault, int),
) (result *runner.Result, dir string, err error) {
	name := fmt.Sprintf("seed-%d", seed)
	if scenario != history.Standard {
		name += "-" + string(scenario)
	}
	if dir, err = c.createRunDirectory(name); err != nil {
		return nil, "", err
	}
	result, err = runner.Run(ctx, runner.Options{
		Binary: c.binary, Dir: dir, Seed: seed, Plan: nemesis.GeneratePlan(seed, c.length, c.kinds),
		Sabotage: faults.InjectedBug(c.sabotage), Namespaces: c.namespaces, OnFault: onFault,
		Scenario: scenario, PreviousBinary: c.previousBinary,
	})
	if err != nil {
		return nil, dir, err
	}
	var page bytes.Buffer
	return result, dir, errors.Join(
		report.Write(&page, result.History, result.Findings, c.formatCommand(seed, scenario)),
		os.WriteFile(filepath.Join(dir, reportFile), page.Bytes(), 0o644),
		result.History.Save(filepath.Join(dir, historyFile)),
	)
}

// formatCommand returns the command line that reproduces the faults of seed.
func (c *runConfig) formatCommand(seed uint64, scenario history.Scenario) string {
	command := fmt.Sprintf("go run ./jepsen --seed %d --length %v --scenario %s", seed, c.length, scenario)
	if len(c.faultNames) > 0 {
		command += " --faults " + strings.Join(c.faultNames, ",")
	}
	if c.sabotage != "" {
		command += " --sabotage " + c.sabotage
	}
	if c.netns {
		command += " --netns"
	}
	return command
}
