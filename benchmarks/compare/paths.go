package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// The minimum throughput of each path, relative to the baseline.
const (
	pathTarget  = 0.8
	gateTarget  = 0.85
	rulesTarget = 0.85
)

func newBaseline(s setup, t traffic) *variant {
	if t.consume.Batch > 0 {
		return newVariant("leader, batches", s, t)
	}
	return newVariant(fmt.Sprintf("leader, %d connections", t.workers), s, t)
}

// compareWithBaseline runs the paths, with the baseline in the middle of each round.
func (r *runner) compareWithBaseline(ctx context.Context, base *variant, paths ...*variant) error {
	half := len(paths) / 2
	r.runRounds(ctx, r.getQuickTiming(), append(append(paths[:half:half], base), paths[half:]...)...)
	for _, path := range paths {
		r.addRatio(throughput, path, base, path.targets)
	}
	return nil
}

func (r *runner) measureConsumePaths(ctx context.Context) error {
	follower, replays := manyConnections, manyConnections
	follower.toFollower, replays.consume.Replays = true, true
	return r.compareWithBaseline(ctx, newBaseline(setup{}, manyConnections),
		newVariant("At a follower", setup{}, follower, pathTarget),
		newVariant("One hot principal", setup{}, manyConnections.withPrincipals(1), pathTarget),
		newVariant("10% replays", setup{}, replays))
}

func (r *runner) measureBatchedPaths(ctx context.Context) error {
	return r.compareWithBaseline(ctx, newBaseline(setup{}, manyConnections),
		newVariant("Batches of 100, 16 connections", setup{}, batches),
		newVariant("Go client, 256 goroutines", setup{}, goClient))
}

func (r *runner) measureGatePaths(ctx context.Context) error {
	gate := setup{gate: true}
	key, jwt := fewConnections, fewConnections
	key.credential, jwt.credential = apiKey, jwtToken
	chat := key
	chat.chatBody = true
	// Ten random calls for each JWT put nearly all of them in the verification cache.
	cacheWarmup := newVariant("warming the JWT cache", gate, jwt)
	if cacheWarmup.err = r.openVariant(ctx, cacheWarmup); cacheWarmup.err == nil {
		_, cacheWarmup.err = cacheWarmup.applyLoad(ctx, loadgen.Options{Calls: uint64(min(10*principals, r.size))})
	}
	if cacheWarmup.err != nil {
		r.reportFailure(cacheWarmup.Name, cacheWarmup.err)
	}
	return r.compareWithBaseline(ctx, newBaseline(gate, fewConnections),
		newVariant("/v1/gate, API key", gate, key, gateTarget),
		newVariant("/v1/gate, JWT seen before", gate, jwt, gateTarget),
		newVariant("/v1/gate, API key, 100 KB chat body", gate, chat))
}

func (r *runner) measureTLSPaths(ctx context.Context) error {
	secure, nginx := setup{gate: true, tls: true}, fewConnections
	nginx.credential, nginx.throughNginx = apiKey, true
	return r.compareWithBaseline(ctx, newBaseline(setup{gate: true}, fewConnections),
		newVariant("TLS", secure, fewConnections),
		newVariant("Through nginx to a backend, API key, TLS to all nodes", secure, nginx))
}

func (r *runner) measureAlgorithms(ctx context.Context) error {
	paths := []*variant{
		newVariant(
			"leaky_bucket",
			setup{limits: formatBucketLimit("base", "algorithm: leaky_bucket, ")},
			manyConnections,
			pathTarget,
		),
	}
	for _, name := range []string{"fixed_window", "sliding_log", "sliding_counter"} {
		// The window is longer than the other variants' trials, and ends within the run.
		limit := fmt.Sprintf(
			"{name: base, algorithm: %s, capacity: %d, window: %dms}",
			name,
			capacityUnits,
			10*r.window.Milliseconds(),
		)
		paths = append(paths, newVariant(name, setup{limits: limit}, manyConnections, pathTarget))
	}
	return r.compareWithBaseline(ctx, newBaseline(setup{}, manyConnections), paths...)
}

func (r *runner) measurePolicies(ctx context.Context) error {
	three := setup{limits: strings.Join([]string{
		formatBucketLimit(
			"base",
			"",
		),
		formatBucketLimit("requests", "counts: requests, "),
		formatBucketLimit("tenant", "per: tenant, "),
	}, ", ")}
	spent, denied := setup{
		limits: fmt.Sprintf("{name: base, capacity: %d, refill: 1/24h}", persistentCostUnits),
	}, manyConnections
	denied.denied = true
	if err := r.fillState(ctx, newFillVariant(spent, principals), principals, nil); err != nil {
		r.reportFailure("spending every allowance", err)
	}
	return r.compareWithBaseline(ctx, newBaseline(setup{}, manyConnections),
		newVariant("100 rules, one matching", setup{rules: true}, manyConnections, rulesTarget),
		newVariant("Three limits", three, manyConnections),
		newVariant("All denied", spent, denied))
}

func (r *runner) measureManyPrincipals(ctx context.Context) error {
	large := setup{label: "large"}
	if err := r.fillState(ctx, newFillVariant(large, r.size), r.size, nil); err != nil {
		return err
	}
	return r.compareWithBaseline(
		ctx,
		newBaseline(setup{}, manyConnections),
		newVariant(
			formatNumber(r.size)+" principals, each with a bucket",
			large,
			manyConnections.withPrincipals(r.size),
			pathTarget,
		),
	)
}
