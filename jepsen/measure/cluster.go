package measure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

const (
	principalCount = 10_000
	// policyFormat denies no request, so that every request writes a ledger record.
	policyFormat = `version: 1
idempotency_window: %ds
tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000000000, refill: 1000000/s}
`
	defaultWindow = time.Minute
)

// Setup has the settings that all measurements share.
type Setup struct {
	Binary, Dir string
	// EvidenceMaxBytes, if not 0, overrides the nodes' evidence.max_bytes.
	EvidenceMaxBytes int64
	// Out receives progress output.
	Out io.Writer
}

// Target is a performance requirement and its measured result.
type Target struct {
	Claim, Measured string
	Met             bool
}

type cluster struct {
	*localcluster.Cluster
	token string
}

func (s Setup) startCluster(ctx context.Context, window time.Duration) (*cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, testbed.DefaultTimeout)
	defer cancel()
	options := localcluster.Options{
		Binary: s.Binary,
		Dir:    s.Dir,
		Policy: fmt.Appendf(nil, policyFormat, int(window.Seconds())),
	}
	if s.EvidenceMaxBytes != 0 {
		options.ServeFlags = []string{"--evidence-max-bytes", fmt.Sprint(s.EvidenceMaxBytes)}
	}
	started, err := localcluster.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	token, err := started.Directory().ReadGatewayToken()
	if err != nil {
		started.Kill()
		return nil, err
	}
	return &cluster{started, token}, nil
}

// newLoadTarget returns a load target with every node except excludedNode, which may be nil.
func (c *cluster) newLoadTarget(
	options loadgen.ConsumeOptions,
	excludedNode *localcluster.Node,
) (*loadgen.HTTPTarget, error) {
	options.Token = c.token
	template, err := loadgen.NewConsumeTemplate(options)
	target := &loadgen.HTTPTarget{Template: template}
	for _, node := range c.Nodes() {
		if node != excludedNode {
			target.URLs = append(target.URLs, node.URL)
		}
	}
	return target, err
}

// BackgroundLoad is a load that runs while the caller injects a fault.
type BackgroundLoad struct {
	stop   context.CancelFunc
	done   chan struct{}
	result *loadgen.Result
	err    error

	// Passed and Denied count the verdicts so far.
	Passed, Denied atomic.Int64
}

// StartLoad starts a load that runs until Stop is called.
func StartLoad(ctx context.Context, options loadgen.Options) *BackgroundLoad {
	b := &BackgroundLoad{done: make(chan struct{})}
	ctx, b.stop = context.WithCancel(ctx)
	options.OnResult = func(call *loadgen.CallResult) {
		b.Passed.Add(call.Pass)
		b.Denied.Add(call.Fail)
	}
	go func() {
		defer close(b.done)
		b.result, b.err = loadgen.Run(ctx, options)
	}()
	return b
}

// WaitForIncrease waits until counter, which is b.Passed or b.Denied, has grown by increment.
func (b *BackgroundLoad) WaitForIncrease(ctx context.Context, counter *atomic.Int64, increment int64) error {
	targetCount := counter.Load() + increment
	return testbed.WaitUntil(ctx, "verdicts", func() error {
		select {
		case <-b.done:
			return nil // Stop returns the load's error.
		default:
		}
		if missing := targetCount - counter.Load(); missing > 0 {
			return fmt.Errorf("%d of %d are missing", missing, increment)
		}
		return nil
	})
}

// Stop ends the load and returns its result. The error joins previousErr with the load's own error.
func (b *BackgroundLoad) Stop(previousErr error) (*loadgen.Result, error) {
	b.stop()
	<-b.done
	return b.result, errors.Join(previousErr, b.err)
}

// ComputeMedian returns the middle value, or the higher of the middle two.
func ComputeMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
