package comparison

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
	"github.com/quorumgate/quorumgate/jepsen/measure"
	"github.com/quorumgate/quorumgate/jepsen/proxy"
)

// One caller drains one bucket at a constant rate. The leader is killed when a third of the capacity is spent, so any
// charges that the survivors have lost are admitted a second time.
const (
	// CapacityUnits is the size of the bucket, and RequestsPerSecond the load. Each request costs one unit.
	CapacityUnits     = 3000
	RequestsPerSecond = 2000
	refillPerSecond   = 1
	workerCount       = 256
	// Lag is the one-way delay between nodes, in the scenarios that have one.
	Lag = 10 * time.Millisecond
)

// Scenario is one kind of leader failure.
type Scenario struct {
	Name string
	lag  time.Duration
	// dropInFlight simulates a machine failure: data that the leader sent within the last lag is lost, and its
	// connections stay open.
	dropInFlight bool
}

// Scenarios lists the scenarios in order of increasing severity.
var Scenarios = []Scenario{
	{Name: "kill -9"},
	{Name: "kill -9, replication lagging", lag: Lag},
	{Name: "machine lost, replication lagging", lag: Lag, dropInFlight: true},
}

// System is a rate limiter under test.
type System struct {
	Name  string
	start func(ctx context.Context, dir string, s Scenario) (*runningSystem, error)
}

// runningSystem is a started System.
type runningSystem struct {
	urls       []string
	token      string
	network    *proxy.Network
	leader     string
	followers  []string
	killLeader func() error
	stop       func()
	// describeAnomaly, if set, returns a note about an unusual failover, or "".
	describeAnomaly func() string
}

// Outcome is what one round measured.
type Outcome struct {
	// ExcessUnits were admitted beyond the capacity and the refill of the whole round.
	ExcessUnits int64
	// OutageMs is the longest time without a verdict.
	OutageMs   float64
	ErrorCount int64
	Note       string
}

// RunRound starts a new instance of system in dir, and kills its leader once under load.
func RunRound(ctx context.Context, system System, scenario Scenario, dir string) (Outcome, error) {
	s, err := system.start(ctx, dir, scenario)
	if err != nil {
		return Outcome{}, err
	}
	defer s.stop()
	options := loadgen.ConsumeOptions{Token: s.token, Tenant: "comparison", Principals: 1}
	template, err := loadgen.NewConsumeTemplate(options)
	if err != nil {
		return Outcome{}, err
	}
	s.network.SetDelay(scenario.lag)
	target := &loadgen.HTTPTarget{URLs: s.urls, Template: template}
	callers := measure.StartLoad(ctx, loadgen.Options{Target: target, Workers: workerCount, Rate: RequestsPerSecond})
	err = callers.WaitForIncrease(ctx, &callers.Passed, CapacityUnits/3)
	if scenario.dropInFlight {
		for _, follower := range s.followers {
			err = errors.Join(err, s.network.Cut(s.leader, follower))
		}
	}
	err = errors.Join(err, s.killLeader(), callers.WaitForIncrease(ctx, &callers.Denied, workerCount))
	result, err := callers.Stop(err)
	if err != nil {
		return Outcome{}, err
	}
	allowed := CapacityUnits + int64(math.Ceil(result.Seconds*refillPerSecond))
	outcome := Outcome{
		ExcessUnits: max(0, result.Pass-allowed),
		OutageMs:    result.LongestGapMs,
		ErrorCount:  result.Error,
	}
	if s.describeAnomaly != nil {
		outcome.Note = s.describeAnomaly()
	}
	return outcome, nil
}
