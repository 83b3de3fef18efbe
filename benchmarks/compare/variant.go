package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// variant is one load on one setup.
type variant struct {
	Name   string  `json:"name"`
	Case   string  `json:"case"`
	Trials []trial `json:"trials"`

	setup   setup
	traffic traffic
	// targets are for the ratio between this variant and its peer.
	targets []float64

	system             system
	connections        persistentConnections
	nextDecisionNumber uint64
	// err invalidates every trial, because dropping only the failed one would bias the result.
	err error
}

// trial is one measured period of load.
type trial struct {
	loadgen.Summary
	// CPUSeconds are the servers' and the load generator's.
	CPUSeconds   float64 `json:"cpu_seconds"`
	LongestGapMs float64 `json:"longest_gap_ms"`
	// Snapshots counts the seconds in which quorumgate's leader finished a snapshot.
	Snapshots int `json:"snapshots"`
}

func newVariant(name string, s setup, t traffic, targets ...float64) *variant {
	return &variant{Name: name, setup: s, traffic: t, targets: targets}
}

// openVariant starts a variant's servers, unless they are running.
func (r *runner) openVariant(ctx context.Context, s *variant) (err error) {
	if s.system, err = r.startSystem(ctx, s.setup); err != nil {
		return err
	}
	s.Case, r.report.Variants = r.name, append(r.report.Variants, s)
	r.cleanups = append(r.cleanups, s.connections.close)
	s.connections.Target, err = s.system.buildTarget(ctx, s.traffic)
	return err
}

// applyLoad runs a variant's load, and fails unless every response is as expected.
func (s *variant) applyLoad(ctx context.Context, options loadgen.Options) (t trial, err error) {
	last, err := s.system.fetchStateSummary(ctx)
	if err != nil {
		return t, err
	}
	var censusErr error
	countSnapshot := func(loadgen.Interval) {
		if now, err := s.system.fetchStateSummary(ctx); err != nil {
			censusErr = fmt.Errorf("counting snapshots: %w", err)
		} else if now.snapshotIndex != last.snapshotIndex {
			t.Snapshots, last = t.Snapshots+1, now
		}
	}
	options.Target, options.Workers = &s.connections, s.traffic.workers
	options.FirstDecisionNumber, options.OnInterval = s.nextDecisionNumber, countSnapshot
	cpuBefore := readCPUSeconds(s.system)
	result, err := loadgen.Run(ctx, options)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return t, err
	}
	t.Summary, t.LongestGapMs, t.CPUSeconds = result.Summary, result.LongestGapMs, readCPUSeconds(s.system)-cpuBefore
	s.nextDecisionNumber += uint64(result.VerdictCount())
	countSnapshot(loadgen.Interval{})
	return t, cmp.Or(validateResult(result, s.traffic.denied), censusErr)
}

func validateResult(result *loadgen.Result, denied bool) error {
	switch {
	case result.Error > 0:
		return fmt.Errorf("%d errors, the first being %s", result.Error, result.FirstError)
	case result.VerdictCount() == 0:
		return errors.New("no decisions")
	case denied && result.Pass > 0, !denied && result.Fail > 0:
		return fmt.Errorf("%d passed and %d were denied", result.Pass, result.Fail)
	case result.Unsent > result.Calls/100:
		return fmt.Errorf("the system fell behind the rate: %d calls were not sent", result.Unsent)
	}
	return nil
}

// sumTrials sums a variant's trials. Its latency is their median p50 and their highest p99.
func (s *variant) sumTrials() (sum trial) {
	var p50s []float64
	for _, t := range s.Trials {
		sum.Pass, sum.Fail, sum.Snapshots = sum.Pass+t.Pass, sum.Fail+t.Fail, sum.Snapshots+t.Snapshots
		sum.Seconds, sum.CPUSeconds = sum.Seconds+t.Seconds, sum.CPUSeconds+t.CPUSeconds
		sum.Latency.P99, sum.LongestGapMs = max(sum.Latency.P99, t.Latency.P99), max(sum.LongestGapMs, t.LongestGapMs)
		p50s = append(p50s, t.Latency.P50)
	}
	sum.DecisionsPerSecond, sum.Latency.P50 = float64(sum.VerdictCount())/sum.Seconds, median(p50s)
	return sum
}

func (t trial) cpuMicrosPerDecision() float64 { return t.CPUSeconds * 1e6 / float64(t.VerdictCount()) }

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// persistentConnections reuses the connections of the previous trial, so that no trial measures
// connecting.
type persistentConnections struct {
	loadgen.Target
	callers []loadgen.Caller
}

type persistentCaller struct{ loadgen.Caller }

func (persistentCaller) Close() {}

// Connect implements loadgen.Target.
func (k *persistentConnections) Connect(ctx context.Context, worker int) (loadgen.Caller, error) {
	if worker == len(k.callers) {
		caller, err := k.Target.Connect(ctx, worker)
		if err != nil {
			return nil, err
		}
		k.callers = append(k.callers, caller)
	}
	return persistentCaller{k.callers[worker]}, nil
}

func (k *persistentConnections) close() {
	for _, caller := range k.callers {
		caller.Close()
	}
	k.callers = nil
}
