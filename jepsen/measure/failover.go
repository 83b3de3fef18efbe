package measure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/loadgen"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

const (
	failoverWorkers = 16
	// steadyVerdictCount is the number of verdicts to wait for before and after each fault.
	steadyVerdictCount = 500
)

// pauseStats accumulates the longest pause of each round, and the errors of all rounds.
type pauseStats struct {
	longestMs  []float64
	errorCount int64
}

func (p *pauseStats) String() string {
	return fmt.Sprintf("median %.0f ms, worst %.0f ms, %d errors in %d rounds",
		p.medianMs(), p.worstMs(), p.errorCount, len(p.longestMs))
}

func (p *pauseStats) medianMs() float64 { return ComputeMedian(p.longestMs) }
func (p *pauseStats) worstMs() float64  { return slices.Max(p.longestMs) }

// RunFailover stops the leader under load with SIGKILL, SIGTERM and SIGSTOP, rounds times each, and then performs
// rolling restarts. The pause of a round is the longest time that any caller waited for a response.
func RunFailover(ctx context.Context, setup Setup, rounds int) ([]Target, error) {
	c, err := setup.startCluster(ctx, defaultWindow)
	if err != nil {
		return nil, err
	}
	defer c.Kill()
	var killed, terminated, suspended, restarted pauseStats
	stopLeaderWith := func(stop func(*localcluster.Node) error) func() (*loadgen.Result, error) {
		return func() (*loadgen.Result, error) { return c.measureLeaderLoss(ctx, stop) }
	}
	restartAll := func() (*loadgen.Result, error) { return c.measureRollingRestart(ctx) }
	for _, failure := range []struct {
		name     string
		rounds   int
		stats    *pauseStats
		runRound func() (*loadgen.Result, error)
	}{
		{"kill -9", rounds, &killed, stopLeaderWith((*localcluster.Node).Kill)},
		{"SIGTERM", rounds, &terminated, stopLeaderWith((*localcluster.Node).Terminate)},
		// SIGSTOP simulates a machine failure, which leaves connections open.
		{"SIGSTOP", rounds, &suspended, stopLeaderWith((*localcluster.Node).Pause)},
		{"rolling restart", (rounds + 2) / 3, &restarted, restartAll},
	} {
		for round := range failure.rounds {
			result, err := failure.runRound()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", failure.name, err)
			}
			pauseMs := max(result.Latency.Max, result.LongestGapMs)
			failure.stats.longestMs = append(failure.stats.longestMs, pauseMs)
			failure.stats.errorCount += result.Error
			fmt.Fprintf(setup.Out, "%-15s %2d: pause %4.0f ms, %d errors %s\n",
				failure.name, round+1, pauseMs, result.Error, result.FirstError)
		}
	}
	return []Target{
		{"kill -9 on the leader: no error at the other nodes; a pause of at most 500 ms at the median and 1 s at worst",
			killed.String(), killed.errorCount == 0 && killed.medianMs() <= 500 && killed.worstMs() <= 1000},
		{"SIGTERM on the leader: no error at the other nodes; a pause under 100 ms",
			terminated.String(), terminated.errorCount == 0 && terminated.worstMs() < 100},
		{"SIGSTOP on the leader: no error at the other nodes", suspended.String(), suspended.errorCount == 0},
		{"a rolling restart: no error through the Go client", restarted.String(), restarted.errorCount == 0},
	}, nil
}

// measureLeaderLoss sends load to the followers while it calls stopLeader, and then restarts the stopped node.
func (c *cluster) measureLeaderLoss(
	ctx context.Context,
	stopLeader func(*localcluster.Node) error,
) (*loadgen.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*testbed.DefaultTimeout)
	defer cancel()
	leader, err := c.WaitForLeader(ctx)
	if err != nil {
		return nil, err
	}
	target, err := c.newLoadTarget(loadgen.ConsumeOptions{Tenant: "failover", Principals: principalCount}, leader)
	if err != nil {
		return nil, err
	}
	callers := StartLoad(ctx, loadgen.Options{Target: target, Workers: failoverWorkers})
	waitForVerdicts := func() error { return callers.WaitForIncrease(ctx, &callers.Passed, steadyVerdictCount) }
	result, err := callers.Stop(errors.Join(waitForVerdicts(), stopLeader(leader), waitForVerdicts()))
	return result, errors.Join(err, leader.Kill(), leader.Start(), c.WaitReady(ctx))
}

// measureRollingRestart restarts each node in turn under load, and continues as soon as the node reports ready.
func (c *cluster) measureRollingRestart(ctx context.Context) (*loadgen.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*testbed.DefaultTimeout)
	defer cancel()
	gateway, inFlight := c.Client(), context.WithoutCancel(ctx)
	target := loadgen.FuncTarget(func(decisionID loadgen.DecisionID) (bool, error) {
		verdict, err := gateway.Consume(inFlight, client.Request{
			TenantID:    "failover",
			PrincipalID: fmt.Sprint("p", decisionID.ChooseIndex(principalCount)),
			RequestID:   decisionID.RequestID(),
			CostUnits:   1,
		})
		return verdict.Allowed, err
	})
	callers := StartLoad(ctx, loadgen.Options{Target: target, Workers: failoverWorkers})
	err := callers.WaitForIncrease(ctx, &callers.Passed, steadyVerdictCount)
	for _, node := range c.Nodes() {
		if err == nil {
			err = errors.Join(node.Terminate(), node.Start(), node.WaitReady(ctx))
		}
	}
	return callers.Stop(errors.Join(err, callers.WaitForIncrease(ctx, &callers.Passed, steadyVerdictCount)))
}
