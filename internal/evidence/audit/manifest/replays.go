package manifest

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/internal/policy"
)

var replays = []struct {
	name         string
	run          func(*replayRun) error
	anyAlgorithm bool
}{
	{"duplicates", (*replayRun).testDuplicates, true},
	{"race_over_capacity", (*replayRun).testRaceOverCapacity, false},
	{"refill_boundary", (*replayRun).testRefillBoundary, false},
	{"sub_token_traffic", (*replayRun).testSubTokenTraffic, false},
}

const (
	concurrentCallerCount = 12
	// During the last boundaryPollingMs before a refill boundary, requests are sent without a delay.
	boundaryPollingMs = 20
	requestIntervalMs = 5
)

var errNeverDenied = errors.New("the limits refill faster than this replay can spend")

// testDuplicates checks that concurrent copies of one request get the same verdict and are charged once.
func (r *replayRun) testDuplicates() error {
	request := r.newRequest(1)
	responses, err := r.sendConcurrently(slices.Repeat([][]client.Request{{request}}, concurrentCallerCount)...)
	if err != nil {
		return err
	}
	first := responses[0]
	if err := r.checkResponse(&first); err != nil {
		return err
	}
	for _, duplicate := range responses[1:] {
		expected := first.Verdict
		expected.Replayed = true
		expected.ReceiptSHA256, expected.LedgerPosition = duplicate.ReceiptSHA256, duplicate.LedgerPosition
		if duplicate.DecidedAtMs-first.DecidedAtMs >= r.policy.IdempotencyWindowMs {
			return errors.New("the idempotency window ended before all the copies had arrived")
		}
		if duplicate.Verdict != expected {
			return newVerdictError("record %d does not repeat the verdict of record %d",
				duplicate.LedgerPosition, first.LedgerPosition)
		}
	}
	r.Detail = fmt.Sprintf("%d copies of one request, sent concurrently, received one verdict", concurrentCallerCount)
	if r.oracle.unsupportedLimit != "" {
		return nil
	}
	// The next balance shows that the copies were charged once.
	if _, err := r.sendOneAndCheck(1); err != nil {
		return err
	}
	r.Detail += " and were charged once"
	return nil
}

// buildOverCapacityBatch returns requests whose total cost exceeds the capacity of r.limit.
func (r *replayRun) buildOverCapacityBatch() (batch []client.Request, err error) {
	const parts = 8
	costUnits, count := (r.limit.CapacityUnits+parts-1)/parts, int64(parts+1)
	if r.limit.Counts == policy.CountsRequests {
		costUnits, count = 1, r.limit.CapacityUnits+1
	}
	if count > api.MaxBatchRequests {
		return nil, fmt.Errorf("every limit counts requests, and emptying %q would take %d of them",
			r.limit.Name, r.limit.CapacityUnits)
	}
	for range count {
		batch = append(batch, r.newRequest(costUnits))
	}
	return batch, nil
}

// testRaceOverCapacity checks that concurrent callers are admitted exactly up to the capacity.
func (r *replayRun) testRaceOverCapacity() (err error) {
	batches := make([][]client.Request, concurrentCallerCount)
	for i := range batches {
		if batches[i], err = r.buildOverCapacityBatch(); err != nil {
			return err
		}
	}
	if _, err := r.sendAndCheck(batches...); err != nil {
		return err
	}
	if r.Passes == r.Requests {
		return errNeverDenied
	}
	r.Detail = fmt.Sprintf(
		"%d callers each requested more than the capacity of %q; exactly the %d requests that fit passed",
		concurrentCallerCount, r.limit.Name, r.Passes,
	)
	return nil
}

// computeRefillUnits returns the units that r.limit refills in ms, clamped to the valid cost of one request.
func (r *replayRun) computeRefillUnits(ms int64) int64 {
	units := floorRat(new(big.Rat).Mul(r.limit.refillPerMs(), newRat(ms)))
	switch {
	case r.limit.Counts == policy.CountsRequests:
		return 1
	case !units.IsInt64():
		return r.limit.CapacityUnits
	}
	return max(1, min(units.Int64(), r.limit.CapacityUnits))
}

// drainLimit sends a batch that empties r.limit and then requests costUnits. It returns the denial of that
// request.
func (r *replayRun) drainLimit(costUnits int64) (response, error) {
	batch := []client.Request{r.newRequest(r.limit.CapacityUnits)}
	if r.limit.Counts == policy.CountsRequests {
		var err error
		if batch, err = r.buildOverCapacityBatch(); err != nil {
			return response{}, err
		}
	}
	responses, err := r.sendAndCheck(append(batch, r.newRequest(costUnits)))
	if err != nil {
		return response{}, err
	}
	if last := responses[len(responses)-1]; !last.Allowed {
		return last, nil
	}
	return response{}, errNeverDenied
}

// testRefillBoundary checks that a denied request passes at its retry time and not earlier.
func (r *replayRun) testRefillBoundary() error {
	costUnits := r.computeRefillUnits(200)
	last, err := r.drainLimit(costUnits)
	if err != nil {
		return err
	}
	if wait := last.RetryAfterMs; wait > r.timeout.Milliseconds() {
		return fmt.Errorf("%q takes %s to allow a cost of %d again, which is longer than --patience (%s)",
			last.Limit, formatDurationMs(wait), costUnits, r.timeout)
	}
	boundaryMs, deniedMs := last.DecidedAtMs+last.RetryAfterMs, last.DecidedAtMs
	for deadline := time.Now().Add(2*r.timeout + time.Minute); !last.Allowed; {
		if time.Now().After(deadline) {
			return newVerdictError("cluster time did not reach the boundary")
		}
		deniedMs = last.DecidedAtMs
		// If the context is canceled during a sleep, the next request reports it.
		sleep.For(r.ctx, time.Duration(last.RetryAfterMs-boundaryPollingMs)*time.Millisecond)
		if last, err = r.sendOneAndCheck(costUnits); err != nil {
			return err
		}
	}
	r.Detail = fmt.Sprintf("a cost of %d was denied %d ms before its retry time, and passed %d ms after",
		costUnits, boundaryMs-deniedMs, last.DecidedAtMs-boundaryMs)
	return nil
}

// testSubTokenTraffic checks that frequent requests do not lose fractional refill to rounding.
func (r *replayRun) testSubTokenTraffic() error {
	// Each request costs more than the limit refills between two requests.
	costUnits := r.computeRefillUnits(10 * requestIntervalMs)
	first, err := r.drainLimit(costUnits)
	if err != nil {
		return err
	}
	windowMs := r.limit.FullRefillMs()
	var elapsedMs int64
	for deadline := time.Now().Add(r.timeout); elapsedMs < windowMs && time.Now().Before(deadline); {
		sleep.For(r.ctx, requestIntervalMs*time.Millisecond)
		last, err := r.sendOneAndCheck(costUnits)
		if err != nil {
			return err
		}
		elapsedMs = last.DecidedAtMs - first.DecidedAtMs
	}
	r.Detail = fmt.Sprintf("%d requests of cost %d exceeded the refill rate for %s, and no milliunit was lost",
		r.Requests-1, costUnits, formatDurationMs(elapsedMs))
	if elapsedMs < windowMs {
		r.Outcome = Shortened
		r.Detail += fmt.Sprintf("; a full refill of %q takes %s, which is longer than --patience",
			r.limit.Name, formatDurationMs(windowMs))
	}
	return nil
}

func formatDurationMs(ms int64) string {
	const yearMs = 365 * 24 * 60 * 60 * 1000
	if ms > yearMs {
		return fmt.Sprintf("%.1f years", float64(ms)/yearMs)
	}
	return (time.Duration(ms) * time.Millisecond).String()
}
