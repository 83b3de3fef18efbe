package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

func newDurableRedisVariant(t traffic, targets ...float64) *variant {
	return newVariant("durable Redis", setup{product: durableRedis}, t, targets...)
}

func newVolatileRedisVariant(t traffic, targets ...float64) *variant {
	return newVariant("volatile Redis", setup{product: volatileRedis}, t, targets...)
}

// compareWithRedis runs quorumgate under the same load as its two peers, between their trials.
func (r *runner) compareWithRedis(ctx context.Context, title string, m metric, first, second *variant) error {
	ours := newVariant(title, setup{}, first.traffic)
	r.runRounds(ctx, r.getSteadyTiming(), first, ours, second)
	r.addRatio(m, ours, first, first.targets)
	if second.isValid() {
		r.addRatio(m, ours, second, second.targets)
	}
	return nil
}

func (r *runner) measureOneConnection(ctx context.Context) error {
	one := traffic{workers: 1}
	return r.compareWithRedis(
		ctx,
		"1 connection, p50",
		medianLatency,
		newDurableRedisVariant(one, 1.5),
		newVolatileRedisVariant(one),
	)
}

func (r *runner) measure64Connections(ctx context.Context) error {
	return r.compareWithRedis(
		ctx,
		"64 connections",
		throughput,
		newDurableRedisVariant(fewConnections, 2),
		newVolatileRedisVariant(fewConnections),
	)
}

func (r *runner) measure256Connections(ctx context.Context) error {
	return r.compareWithRedis(
		ctx,
		"256 connections",
		throughput,
		newDurableRedisVariant(manyConnections, 2, 2.5),
		newVolatileRedisVariant(manyConnections, 1.25),
	)
}

func (r *runner) measureBatches(ctx context.Context) error {
	return r.compareWithRedis(
		ctx,
		"Batches of 100, 16 connections",
		throughput,
		newDurableRedisVariant(batches, 5, 8),
		newVolatileRedisVariant(batches, 2.5, 4),
	)
}

func (r *runner) measureGoClient(ctx context.Context) error {
	direct, pipelined := newVolatileRedisVariant(goClient, 2), newVolatileRedisVariant(goClient)
	direct.Name = "go-redis to volatile Redis"
	pipelined.Name, pipelined.traffic.autopipeline = "the same, autopipelined", true
	return r.compareWithRedis(ctx, "Go client, 256 goroutines", throughput, direct, pipelined)
}

// measureTailLatency gives each variant one long trial at default settings, so that it includes periodic
// work such as snapshots.
func (r *runner) measureTailLatency(ctx context.Context) error {
	if r.noRedis {
		return errors.New("the rate is half of durable Redis's peak, so this needs Redis")
	}
	peak := newDurableRedisVariant(manyConnections)
	peak.Name = "durable Redis's peak"
	if r.runRounds(ctx, r.getQuickTiming(), peak); !peak.isValid() {
		return nil // runRounds has reported it.
	}
	r.cleanUp()
	rate := math.Round(peak.sumTrials().DecisionsPerSecond / 2)
	window := min(max(r.p99Duration/3, time.Second), time.Minute).Truncate(time.Second)
	title := fmt.Sprintf("p99 at %s/s for %s, window of %s", formatNumber(rate), r.p99Duration, window)
	ours, peer := newVariant(title, setup{}, manyConnections), newDurableRedisVariant(manyConnections)
	for _, s := range []*variant{ours, peer} {
		s.setup.window = window
		if s.err = r.openVariant(ctx, s); s.err == nil {
			s.err = s.runTrial(ctx, r.window, loadgen.Options{Rate: rate, Duration: r.p99Duration})
		}
		if r.cleanUp(); s.err != nil {
			r.reportFailure(s.Name, s.err)
		}
	}
	r.addRatio(tailLatency, ours, peer, []float64{1})
	return nil
}
