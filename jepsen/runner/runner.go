package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/testutil/faults"
	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/nemesis"
	"github.com/quorumgate/quorumgate/jepsen/netns"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
	"github.com/quorumgate/quorumgate/jepsen/workload"
)

const (
	// MinVerdicts is the number of verdicts that a conclusive run needs. A run continues after its last fault until
	// it has that many.
	MinVerdicts = 400
	// snapshotBytes makes every node take a snapshot and compact its log several times per run.
	snapshotBytes = 16 << 10
	// callerPause results in about 550 requests per second.
	callerPause = 25 * time.Millisecond
)

// Options describes a run.
type Options struct {
	// Binary must have been built with the tag `faults`. Dir receives the cluster's files.
	Binary, Dir string
	// Scenario is history.Standard if empty.
	Scenario history.Scenario
	// PreviousBinary is the release that history.Upgrade starts on, also built with `faults`.
	PreviousBinary string
	Seed           uint64
	Plan           []nemesis.Episode
	Sabotage       faults.InjectedBug
	// Namespaces, if set, replace the proxies.
	Namespaces *netns.Network
	// Timeout is how long the cluster may take to recover. The default is testbed.DefaultTimeout.
	Timeout time.Duration
	// OnFault, if set, is called after each fault with the number of verdicts so far.
	OnFault func(fault history.Fault, verdicts int)
}

// Result is the history of a run and the checkers' findings.
type Result struct {
	History  *history.History
	Findings []check.Findings
}

// CheckHistory runs the checkers of h.Scenario on h.
func CheckHistory(h *history.History) *Result {
	return &Result{h, check.Run(h, check.SelectCheckers(h.Scenario, MinVerdicts)...)}
}

// Outcome returns the worst outcome of the findings.
func (r *Result) Outcome() check.Outcome { return check.CombineOutcomes(r.Findings) }

// Run executes one run. It stops every process that it started before it returns.
func Run(ctx context.Context, options Options) (*Result, error) {
	policy := workload.NewPolicy(options.Seed, 1)
	policyText, previousBinary := workload.FormatPolicy(policy), ""
	switch options.Scenario {
	case history.FullTables:
		policy, policyText = workload.FullTablesPolicy, workload.BuildFullTablesPolicyText()
	case history.Upgrade:
		options.Plan, previousBinary = nemesis.InsertUpgrades(options.Plan, options.Seed), options.PreviousBinary
	}
	recorder := history.NewRecorder(options.Seed, policy)
	recorder.Update(func(h *history.History) { h.Scenario = options.Scenario })
	startContext, cancel := context.WithTimeout(ctx, 2*testbed.DefaultTimeout)
	defer cancel()
	cluster, err := testbed.Start(startContext, testbed.Options{
		Binary: options.Binary, Dir: options.Dir, Seed: options.Seed, Policy: policyText,
		SnapshotBytes: snapshotBytes, Sabotage: options.Sabotage, Namespaces: options.Namespaces, Recorder: recorder,
		Timeout: options.Timeout, PreviousBinary: previousBinary,
	})
	if err != nil {
		return nil, fmt.Errorf("starting the cluster: %w", err)
	}
	if err := errors.Join(runWorkloadWithFaults(ctx, cluster, options), cluster.Close(), ctx.Err()); err != nil {
		return nil, err
	}
	return CheckHistory(recorder.Finish()), nil
}

func runWorkloadWithFaults(ctx context.Context, cluster *testbed.Testbed, options Options) error {
	key, err := cluster.Cluster.Directory().ReadPolicyKey()
	if err != nil {
		return err
	}
	standard := &workload.Workload{
		Seed:      options.Seed,
		API:       cluster.API,
		Recorder:  cluster.Recorder,
		PolicyKey: key,
		Nodes:     cluster.ListEndpoints,
		Pause:     callerPause,
	}
	var traffic interface {
		Run(context.Context)
		Finalize(context.Context)
	} = standard
	// Some units should be spent before the first fault.
	waitUntilLoaded := func() error { return waitForVerdictCount(ctx, cluster, MinVerdicts/8) }
	if options.Scenario == history.FullTables {
		fullTables := workload.NewFullTables(standard)
		traffic = fullTables
		waitUntilLoaded = func() error { return cluster.WaitUntil(ctx, "full tables", fullTables.CheckFlooded) }
	}
	loadContext, stopLoad := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { traffic.Run(loadContext) })
	running.Go(func() { cluster.MonitorMembers(loadContext) })

	if err = waitUntilLoaded(); err == nil {
		err = injectFaults(ctx, cluster, options)
	}
	cluster.Recorder.Update(func(h *history.History) {
		h.Healed, h.Members = cluster.Recorder.Now(), cluster.Members()
	})
	if err == nil {
		err = cluster.WaitForConvergence(ctx)
	}
	if err == nil {
		err = waitForVerdictCount(ctx, cluster, MinVerdicts)
	}
	if err == nil && options.Scenario == history.Upgrade {
		err = cluster.WaitUntil(ctx, "a higher level", func() error { return cluster.CheckLevelRaised(ctx) })
	}
	stopLoad()
	running.Wait()

	if err == nil {
		finalContext, cancel := context.WithTimeout(ctx, cluster.Timeout)
		defer cancel()
		traffic.Finalize(finalContext)
		err = cluster.WaitUntil(ctx, "state digests", func() error { return cluster.RecordStateDigests(ctx) })
	}
	if err == nil && options.Scenario != history.FullTables {
		err = cluster.WaitUntil(ctx, "complete ledgers", func() error { return cluster.ReadLedgers(ctx) })
	}
	cluster.RecordUnexpectedExits()
	if errors.Is(err, testbed.ErrTimeout) {
		cluster.Recorder.RecordIncident("%v", err)
		return nil
	}
	return err
}

func injectFaults(ctx context.Context, cluster *testbed.Testbed, options Options) error {
	for _, episode := range options.Plan {
		fault, err := nemesis.Run(ctx, cluster, episode)
		if err != nil {
			return err
		}
		if options.OnFault != nil {
			options.OnFault(fault, cluster.Recorder.Progress().VerdictCount)
		}
	}
	return nil
}

// waitForVerdictCount waits until the run has count verdicts. The timeout applies to each verdict, not to the total.
func waitForVerdictCount(ctx context.Context, cluster *testbed.Testbed, count int) error {
	for cluster.Recorder.Progress().VerdictCount < count {
		if err := cluster.WaitForVerdict(ctx); err != nil {
			return err
		}
	}
	return nil
}
