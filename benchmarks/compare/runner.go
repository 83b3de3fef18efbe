package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
)

// runner runs one case: it owns the case's servers and collects its results.
type runner struct {
	*options
	suite, name string
	report      *report
	progress    io.Writer

	systems  map[setup]system
	cleanups []func()
}

func (r *runner) runCase(ctx context.Context, measure func(*runner, context.Context) error) {
	defer r.cleanUp()
	if err := cmp.Or(measure(r, ctx), ctx.Err()); err != nil {
		r.reportFailure("", err)
	}
}

// cleanUp stops every server and deletes its files.
func (r *runner) cleanUp() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.systems, r.cleanups = nil, nil
	runtime.GC() // The next case must not pay to collect this one's garbage.
}

func (r *runner) createTempDirectory() (string, error) {
	dir, err := os.MkdirTemp(r.dir, r.name)
	if err == nil {
		r.cleanups = append(r.cleanups, func() { os.RemoveAll(dir) })
	}
	return dir, err
}

// startSystem starts a setup's servers, unless they are running.
func (r *runner) startSystem(ctx context.Context, s setup) (system, error) {
	s.window = cmp.Or(s.window, r.window)
	if running, ok := r.systems[s]; ok {
		return running, nil
	}
	dir, err := r.createTempDirectory()
	if err != nil {
		return nil, err
	}
	start := startRedis
	if s.product == quorumgateCluster {
		start = r.startQuorumgate
	}
	running, err := start(ctx, s, dir)
	if err != nil {
		return nil, err
	}
	if r.systems == nil {
		r.systems = map[setup]system{}
	}
	r.systems[s], r.cleanups = running, append(r.cleanups, running.stop)
	return running, nil
}

// startCluster is startSystem for a setup of quorumgate.
func (r *runner) startCluster(ctx context.Context, s setup) (*quorumgate, error) {
	running, err := r.startSystem(ctx, s)
	q, _ := running.(*quorumgate)
	return q, err
}

func (r *runner) addRow(result row) {
	result.Suite = r.suite
	result.evaluateTargets()
	r.report.Rows = append(r.report.Rows, result)
	fmt.Fprintln(r.progress, " ", result.formatSummary())
}

func (r *runner) reportFailure(what string, err error) {
	text := fmt.Sprintf("%s: %v", r.name, err)
	if what != "" {
		text = fmt.Sprintf("%s, %s: %v", r.name, what, err)
	}
	r.report.Failures = append(r.report.Failures, text)
	fmt.Fprintln(r.progress, "  FAILED:", text)
}
