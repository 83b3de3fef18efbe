package main

import (
	"context"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// trialTiming is the phases of a trial.
type trialTiming struct {
	// warmup is unmeasured load before every trial, and firstWarmup before a variant's first.
	firstWarmup, warmup, measured time.Duration
}

// getSteadyTiming fills the idempotency window and then measures for over two windows. The other variants'
// requests have expired by then, so their expiry is not in this trial.
func (r *runner) getSteadyTiming() trialTiming {
	return trialTiming{r.window, r.window, r.window * 23 / 10}
}

// getQuickTiming is for variants that are all quorumgate, and so expire requests in the same way.
func (r *runner) getQuickTiming() trialTiming {
	return trialTiming{r.window, r.window * 3 / 20, r.window * 17 / 20}
}

// runRounds runs one trial of each variant in every round, and reverses the order after each round. A
// variant that fails is reported and excluded.
func (r *runner) runRounds(ctx context.Context, p trialTiming, variants ...*variant) {
	variants = slices.DeleteFunc(slices.Clone(variants), r.isExcluded)
	for _, s := range variants {
		s.err = r.openVariant(ctx, s)
	}
	warmup := p.firstWarmup
	for range r.rounds {
		for _, s := range variants {
			if s.err == nil {
				s.err = s.runTrial(ctx, warmup, loadgen.Options{Duration: p.measured})
			}
		}
		slices.Reverse(variants)
		warmup = p.warmup
	}
	for _, s := range variants {
		if s.err != nil {
			r.reportFailure(s.Name, s.err)
		}
	}
}

func (r *runner) isExcluded(s *variant) bool {
	return r.noRedis && s.setup.product != quorumgateCluster
}

func (s *variant) runTrial(ctx context.Context, warmup time.Duration, options loadgen.Options) error {
	if _, err := s.applyLoad(ctx, loadgen.Options{Duration: warmup, Rate: options.Rate}); err != nil {
		return err
	}
	t, err := s.applyLoad(ctx, options)
	s.Trials = append(s.Trials, t)
	return err
}

func (s *variant) isValid() bool { return s.err == nil && len(s.Trials) > 0 }

// metric is a figure to compare.
type metric struct {
	unit string
	// atMost means that less is better.
	atMost  bool
	extract func(trial) float64
}

var (
	throughput      = metric{"/s", false, func(t trial) float64 { return t.DecisionsPerSecond }}
	timePerDecision = metric{"µs", true, func(t trial) float64 { return 1e6 / t.DecisionsPerSecond }}
	medianLatency   = metric{"ms", true, func(t trial) float64 { return t.Latency.P50 }}
	tailLatency     = metric{"ms", true, func(t trial) float64 { return t.Latency.P99 }}
)

// addRatio reports a variant with its peer, or alone if the peer has no result.
func (r *runner) addRatio(m metric, ours, peer *variant, targets []float64) {
	if !ours.isValid() {
		return
	}
	total := ours.sumTrials()
	result := row{
		Title:     ours.Name,
		Unit:      m.unit,
		Figure:    m.extract(total),
		CPUMicros: total.cpuMicrosPerDecision(),
		Snapshots: &total.Snapshots,
	}
	if peer.isValid() {
		result.Against, result.Peer, result.PeerCPUMicros = peer.Name, m.extract(
			peer.sumTrials(),
		), peer.sumTrials().
			cpuMicrosPerDecision()
		result.Targets = newTargets(m.atMost, targets...)
		for i := range ours.Trials {
			result.RoundRatios = append(result.RoundRatios, m.extract(ours.Trials[i])/m.extract(peer.Trials[i]))
		}
	}
	r.addRow(result)
}

// persistentCostUnits is a cost that takes a day to refill.
const persistentCostUnits = 100_000

// newFillVariant returns a variant that charges each principal in turn, and leaves it a bucket that does
// not refill during the run.
func newFillVariant(s setup, principals int) *variant {
	return newVariant("filling", s, traffic{workers: 8, consume: loadgen.ConsumeOptions{
		Principals: principals, InOrder: true, Batch: batchSize, CostUnits: persistentCostUnits,
	}})
}

// fillState makes that many more decisions with a variant from newFillVariant.
func (r *runner) fillState(ctx context.Context, s *variant, decisions int, onResult func(*loadgen.CallResult)) error {
	if s.system == nil {
		if err := r.openVariant(ctx, s); err != nil {
			return err
		}
	}
	t, err := s.applyLoad(ctx, loadgen.Options{Calls: uint64(decisions / batchSize), OnResult: onResult})
	s.Trials = append(s.Trials, t)
	return err
}
