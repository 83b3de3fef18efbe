package measure

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

const (
	overloadFactor = 3
	// bystanderShare is the fraction of the peak rate that well-behaved callers send.
	bystanderShare     = 0.1
	minThroughputShare = 0.8
	// minOfferedShare is the fraction of the intended load that must be sent for a run to be valid.
	minOfferedShare = 0.9
	// maxShedMs is a quarter of the default deadline. It distinguishes load shedding from a timeout.
	maxShedMs = 500
	// overloadWindow is the idempotency window. It is short so that the request table never fills, which would also
	// cause 503s, and reaches its steady size during the warm-up.
	overloadWindow = 2 * time.Second
	peakWorkers    = 64
	// overloadRounds is the number of times that the loads alternate, to cancel out drift in the machine's speed.
	overloadRounds = 5
)

// RunOverload measures the peak rate with a closed loop, and then offers overloadFactor times that rate, first from
// many callers and then from one. The results are totals over all rounds.
func RunOverload(ctx context.Context, setup Setup, traffic Traffic) ([]Target, error) {
	c, err := setup.startCluster(ctx, overloadWindow)
	if err != nil {
		return nil, err
	}
	defer c.Kill()
	var outputMutex sync.Mutex
	runLoad := func(stats *loadStats, workers int, perSecond float64) (decidedPerSecond float64, err error) {
		options := loadgen.ConsumeOptions{Tenant: stats.name, Principals: stats.callerCount, Batch: traffic.Batch}
		target, err := c.newLoadTarget(options, nil)
		if err != nil {
			return 0, err
		}
		result, err := loadgen.Run(ctx, loadgen.Options{
			Target:   target,
			Workers:  workers,
			Rate:     perSecond / float64(target.DecisionCount()),
			Duration: traffic.Length,
			OnResult: stats.recordCall,
		})
		if err := errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
		stats.addRound(result, perSecond*traffic.Length.Seconds())
		outputMutex.Lock()
		defer outputMutex.Unlock()
		fmt.Fprintf(setup.Out, "%-10s decided %7.0f/s, rejected %8d, no response %d\n",
			stats.name, result.DecisionsPerSecond, result.Error-result.NoResponse, result.NoResponse)
		if result.VerdictCount() == 0 {
			return 0, fmt.Errorf("nothing was decided: %s", result.FirstError)
		}
		return result.DecisionsPerSecond, nil
	}
	closedLoop := &loadStats{name: "peak", callerCount: principalCount}
	manyCallers := &loadStats{name: "many", callerCount: principalCount}
	singleCaller := &loadStats{name: "one", callerCount: 1}
	bystanders := &loadStats{name: "bystanders", callerCount: principalCount}
	if _, err := runLoad(&loadStats{name: "warm-up", callerCount: principalCount}, peakWorkers, 0); err != nil {
		return nil, err
	}
	for range overloadRounds {
		peak, err := runLoad(closedLoop, peakWorkers, 0)
		if err != nil {
			return nil, err
		}
		if _, err := runLoad(manyCallers, traffic.Connections, overloadFactor*peak); err != nil {
			return nil, err
		}
		var bystanderErr error
		var bystanderGroup sync.WaitGroup
		bystanderGroup.Go(func() { _, bystanderErr = runLoad(bystanders, peakWorkers, bystanderShare*peak) })
		_, err = runLoad(singleCaller, traffic.Connections, (overloadFactor-bystanderShare)*peak)
		if bystanderGroup.Wait(); err != nil || bystanderErr != nil {
			return nil, errors.Join(err, bystanderErr)
		}
	}
	peak := closedLoop.decidedPerSecond()
	targets := append(
		manyCallers.evaluateTargets("many callers", peak, 0),
		singleCaller.evaluateTargets("one caller", peak, bystanders.decidedPerSecond())...)
	return append(targets, Target{
		"one caller: the others get no 503",
		fmt.Sprintf("%d errors and %d verdicts", bystanders.errorCount, bystanders.verdictCount),
		bystanders.errorCount == 0,
	}), nil
}

// loadStats describes one load and accumulates its results over all rounds.
type loadStats struct {
	name        string
	callerCount int

	verdictCount, errorCount, noResponseCount int64
	intendedCount, seconds                    float64

	mu                   sync.Mutex
	rejectionLatenciesMs []float64
}

func (s *loadStats) addRound(round *loadgen.Result, intended float64) {
	s.verdictCount += round.VerdictCount()
	s.errorCount += round.Error
	s.noResponseCount += round.NoResponse
	s.intendedCount, s.seconds = s.intendedCount+intended, s.seconds+round.Seconds
}

func (s *loadStats) recordCall(call *loadgen.CallResult) {
	if call.Error > 0 && call.Status != 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rejectionLatenciesMs = append(s.rejectionLatenciesMs, call.Received.Sub(call.Sent).Seconds()*1000)
	}
}

func (s *loadStats) decidedPerSecond() float64 {
	return float64(s.verdictCount) / s.seconds
}

func (s *loadStats) medianRejectionMs() float64 {
	if len(s.rejectionLatenciesMs) == 0 {
		return 0
	}
	return ComputeMedian(s.rejectionLatenciesMs)
}

func (s *loadStats) evaluateTargets(loadName string, peak, bystanderRate float64) []Target {
	throughputShare, sent := (s.decidedPerSecond()+bystanderRate)/peak, float64(s.verdictCount+s.errorCount)
	return []Target{
		{
			loadName + ": three times the peak is offered",
			fmt.Sprintf("%.0f of %.0f requests could be sent", sent, s.intendedCount),
			sent >= minOfferedShare*s.intendedCount,
		},
		{
			loadName + ": at least 80% of the peak is kept",
			fmt.Sprintf("%.0f%% of %.0f a second", 100*throughputShare, peak),
			throughputShare >= minThroughputShare,
		},
		{
			loadName + ": the excess gets a quick 503",
			fmt.Sprintf("%d calls rejected, in %.0f ms at the median; %d requests without a response",
				len(s.rejectionLatenciesMs), s.medianRejectionMs(), s.noResponseCount),
			len(s.rejectionLatenciesMs) > 0 && s.medianRejectionMs() < maxShedMs && s.noResponseCount == 0,
		},
	}
}
