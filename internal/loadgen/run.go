package loadgen

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxWorkers bounds Options.Workers.
	MaxWorkers = 20_000
	// maxRate is far beyond what one machine sends.
	maxRate = 1e9
	// runIDChars of base32 carry 80 random bits.
	runIDChars = 16
	// failureBackoff keeps a closed loop from spinning on a server that is down.
	failureBackoff = 10 * time.Millisecond
)

// Options describes one run.
type Options struct {
	Target Target
	// Workers is the number of calls in flight at most: connections, for HTTP.
	Workers int
	// Rate is the number of calls to start each second, over all workers. Zero is a closed loop, in which
	// each worker calls again as soon as it has a response.
	Rate float64
	// Duration is how long to start calls for. Zero is until the context ends.
	Duration time.Duration
	// Calls, if not zero, ends the run after that many calls.
	Calls uint64
	// FirstDecisionNumber is the number of the run's first decision. A run that continues another's
	// numbering chooses different principals.
	FirstDecisionNumber uint64
	// Interval is the step of Result.Series: a second by default.
	Interval time.Duration
	// OnInterval, if set, gets each step of the series as it ends.
	OnInterval func(Interval)
	// OnResult, if set, receives every result. All workers call it concurrently, and it must not retain
	// the result.
	OnResult func(*CallResult)
}

func (o *Options) validate() error {
	switch {
	case o.Workers < 1 || o.Workers > MaxWorkers:
		return fmt.Errorf("the number of connections is %d; it must be from 1 to %d", o.Workers, MaxWorkers)
	case !(o.Rate >= 0 && o.Rate <= maxRate):
		return fmt.Errorf("the rate is %v; it must be from 0 to %.0f", o.Rate, maxRate)
	case o.Duration < 0 || o.Interval < 0:
		return errors.New("the duration and the interval cannot be negative")
	}
	return nil
}

// Run connects, applies the load until the duration or the context ends, waits
// for the calls in flight, and returns what it measured. It fails only if it
// cannot start.
func Run(ctx context.Context, options Options) (*Result, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	callers := make([]Caller, options.Workers)
	for worker := range callers {
		caller, err := options.Target.Connect(ctx, worker)
		if err != nil {
			return nil, err
		}
		defer caller.Close()
		callers[worker] = caller
	}

	r := &run{Options: options, id: rand.Text()[:runIDChars], start: time.Now()}
	r.recorder = newRecorder(r.start)
	if options.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.start.Add(options.Duration))
		defer cancel()
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	var workers sync.WaitGroup
	for worker, caller := range callers {
		workers.Go(func() { r.runWorker(ctx, worker, caller) })
	}
	if options.Calls > 0 {
		go func() {
			workers.Wait()
			end()
		}()
	}
	r.reportIntervals(ctx)
	offeredFor := time.Since(r.start)
	if options.Duration > 0 {
		offeredFor = min(offeredFor, options.Duration)
	}
	workers.Wait()

	result := r.recorder.buildResult(time.Now())
	result.Unsent = max(0, int64(options.Rate*offeredFor.Seconds())-int64(r.calls.Load()))
	return result, nil
}

type run struct {
	Options
	id       string
	start    time.Time
	recorder *recorder
	// calls counts the calls that workers have claimed.
	calls atomic.Uint64
}

func (r *run) reportIntervals(ctx context.Context) {
	step := cmp.Or(r.Interval, time.Second)
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// The last interval is extended to cover the calls still in flight, so that no tiny interval
		// follows it.
		if r.Duration > 0 && time.Since(r.start) > r.Duration-step/2 {
			continue
		}
		if interval := r.recorder.finishInterval(time.Now()); r.OnInterval != nil {
			r.OnInterval(interval)
		}
	}
}

func (r *run) runWorker(ctx context.Context, worker int, caller Caller) {
	decisions := r.Target.DecisionCount()
	timer := time.NewTimer(0)
	defer timer.Stop()
	sleep := func(d time.Duration) bool {
		timer.Reset(d)
		select {
		case <-timer.C:
			return true
		case <-ctx.Done():
			return false
		}
	}
	var result CallResult
	for ctx.Err() == nil {
		n := r.calls.Add(1) - 1
		if r.Calls > 0 && n >= r.Calls {
			return
		}
		result = CallResult{
			Worker:        worker,
			FirstDecision: DecisionID{r.id, r.FirstDecisionNumber + n*uint64(decisions)},
			Sent:          time.Now(),
		}
		result.Due = result.Sent
		if r.Rate > 0 {
			// The cap, of about thirty years, keeps a tiny rate from overflowing.
			offset := time.Duration(min(float64(n)/r.Rate*float64(time.Second), 1e18))
			if r.Duration > 0 && offset >= r.Duration {
				return
			}
			result.Due = r.start.Add(offset)
			if early := result.Due.Sub(result.Sent); early > 0 && !sleep(early) {
				return
			}
			result.Sent = time.Now()
		}
		caller.Call(&result)
		result.Received = time.Now()
		result.Error = int64(decisions) - result.VerdictCount()
		r.recorder.recordCall(&result)
		if r.OnResult != nil {
			r.OnResult(&result)
		}
		if result.Err != nil && r.Rate == 0 {
			sleep(failureBackoff)
		}
	}
}
