package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

const (
	scaleFactor    = 10
	slowdownTarget = 1.2
	longestPauseMs = 50
)

// measureScaling compares two clusters in which every principal has a bucket and a request record.
func (r *runner) measureScaling(ctx context.Context) error {
	var variants [2]*variant
	var filled trial
	for i, size := range []int{r.size / scaleFactor, r.size} {
		s := setup{window: time.Hour, label: fmt.Sprint(size)}
		filling := newFillVariant(s, size)
		if err := r.fillState(ctx, filling, size, nil); err != nil {
			return err
		}
		if err := waitForEntryCount(ctx, filling.system, 2*size); err != nil {
			return err
		}
		variants[i], filled = newVariant(
			formatNumber(size)+" of each",
			s,
			manyConnections.withPrincipals(size),
		), filling.sumTrials()
	}
	small, large := variants[0], variants[1]
	r.addPause("while filling with batches", filled)
	large.Name = fmt.Sprintf("Time per decision, %s buckets and as many requests", formatNumber(r.size))
	r.runRounds(ctx, r.getQuickTiming(), small, large)
	r.addRatio(timePerDecision, large, small, []float64{slowdownTarget})
	if large.isValid() {
		r.addPause("at 256 connections", large.sumTrials())
	}

	r.compareDurations(
		ctx,
		"Snapshot, as `backup save` takes and stores it",
		small,
		large,
		func(q *quorumgate, s *variant) (time.Duration, error) {
			elapsed, probed, err := r.backUpWhileProbing(ctx, q)
			if err == nil && s == large {
				r.addPause("during that snapshot, at 1 connection", probed)
			}
			return elapsed, err
		},
	)
	r.compareDurations(
		ctx,
		"Restart of all nodes after kill -9",
		small,
		large,
		func(q *quorumgate, _ *variant) (time.Duration, error) { return q.measureRestart(ctx) },
	)
	return nil
}

func (r *runner) addPause(when string, t trial) {
	r.addRow(
		row{
			Title:   "Longest pause " + when,
			Unit:    "ms",
			Figure:  t.LongestGapMs,
			Targets: newTargets(true, longestPauseMs),
		},
	)
}

// compareDurations runs one operation on both clusters. The target is linear growth.
func (r *runner) compareDurations(
	ctx context.Context,
	title string,
	small, large *variant,
	do func(*quorumgate, *variant) (time.Duration, error),
) {
	var elapsed [2]time.Duration
	for i, s := range []*variant{small, large} {
		q, err := r.startCluster(ctx, s.setup)
		if err == nil {
			elapsed[i], err = do(q, s)
		}
		if err != nil {
			r.reportFailure(title, err)
			return
		}
	}
	r.addRow(
		row{
			Title:   title,
			Unit:    "s",
			Figure:  elapsed[1].Seconds(),
			Against: small.Name,
			Peer:    elapsed[0].Seconds(),
			Targets: newTargets(true, scaleFactor),
		},
	)
}

func (r *runner) backUpWhileProbing(
	ctx context.Context,
	q *quorumgate,
) (elapsed time.Duration, probed trial, err error) {
	target, err := q.buildTarget(ctx, traffic{})
	if err != nil {
		return 0, probed, err
	}
	probing, stop := context.WithCancel(ctx)
	defer stop()
	saved := make(chan error)
	go func() {
		var err error
		elapsed, err = r.timeCommand(ctx, q, "backup", "save", filepath.Join(q.Dir(), "backup"))
		stop()
		saved <- err
	}()
	result, probeErr := loadgen.Run(probing, loadgen.Options{Target: target, Workers: 1})
	if err := cmp.Or(<-saved, probeErr); err != nil {
		return 0, probed, err
	}
	return elapsed, trial{LongestGapMs: result.LongestGapMs}, validateResult(result, false)
}
