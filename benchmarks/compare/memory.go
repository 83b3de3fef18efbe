package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

const memoryTarget = 0.25

// memoryUsage is the memory of one process that holds all the state.
type memoryUsage struct {
	entries       int
	residentBytes float64
}

func (r *runner) measureRequestMemory(ctx context.Context) error {
	return r.compareMemory(ctx, "remembered request", time.Hour, min(principals, r.size/5))
}

func (r *runner) measureBucketMemory(ctx context.Context) error {
	return r.compareMemory(ctx, "bucket", r.window, r.size)
}

// compareMemory measures the growth from --size/5 entries to --size, which excludes a process's fixed
// overhead.
func (r *runner) compareMemory(ctx context.Context, entry string, window time.Duration, principals int) error {
	ours, err := r.measureGrowth(ctx, newFillVariant(setup{window: window}, principals))
	if err != nil {
		return err
	}
	title := fmt.Sprintf("Per %s, over %s", entry, formatNumber(ours.entries))
	resident := row{Title: title + ": resident", Unit: "B", Figure: ours.residentBytes / float64(ours.entries)}
	if !r.noRedis {
		var peer memoryUsage
		if peer, err = r.measureGrowth(
			ctx,
			newFillVariant(setup{product: volatileRedis, window: window}, principals),
		); err == nil {
			resident.Against, resident.Peer = "volatile Redis", peer.residentBytes/float64(peer.entries)
			resident.Targets = newTargets(true, memoryTarget)
		}
	}
	r.addRow(resident)
	return err
}

func (r *runner) measureGrowth(ctx context.Context, s *variant) (memoryUsage, error) {
	defer r.cleanUp()
	before, err := r.fillAndMeasureMemory(ctx, s, r.size/5)
	if err != nil {
		return before, err
	}
	after, err := r.fillAndMeasureMemory(ctx, s, r.size-r.size/5)
	return memoryUsage{after.entries - before.entries, after.residentBytes - before.residentBytes}, err
}

func (r *runner) fillAndMeasureMemory(ctx context.Context, s *variant, decisions int) (f memoryUsage, err error) {
	if err := r.fillState(ctx, s, decisions, nil); err != nil {
		return f, err
	}
	f.entries = min(int(s.nextDecisionNumber), s.traffic.consume.Principals)
	if s.setup.window > r.window { // The request records have not expired.
		f.entries += int(s.nextDecisionNumber)
	}
	if err := waitForEntryCount(ctx, s.system, f.entries); err != nil {
		return f, err
	}
	process, err := procfs.NewProc(s.system.listPIDs()[0])
	if err != nil {
		return f, fmt.Errorf("reading memory, which needs Linux: %w", err)
	}
	status, err := process.NewStatus()
	f.residentBytes = float64(status.VmRSS)
	return f, err
}

// waitForEntryCount waits until expiry has left a system with exactly the expected number of entries.
func waitForEntryCount(ctx context.Context, s system, expected int) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if redisServer, ok := s.(*redisSystem); ok {
			if err := redisServer.dropExpired(ctx); err != nil {
				return err
			}
		}
		now, err := s.fetchStateSummary(ctx)
		if err != nil || now.entries == expected {
			return err
		}
		if now.entries < expected || time.Now().After(deadline) {
			return fmt.Errorf("the system holds %d buckets and requests, expected %d", now.entries, expected)
		}
	}
}
