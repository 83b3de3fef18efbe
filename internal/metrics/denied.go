package metrics

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/admission"
)

const (
	// Denials are counted in consecutive windows, and the oldest window is dropped as a unit.
	windowCount      = 7
	windowDuration   = 10 * time.Second
	maxKeysPerWindow = 512
	// Each second starts by counting every denial. The sampling rate halves after every samplesPerRate samples.
	samplesPerRate = 512
)

type denialKey struct{ tenantID, principalID, tier, limit string }

// denialCounter has the denials since its key entered the window in total. weight is
// the Misra-Gries counter: total minus the decrements of evictLightKeys.
type denialCounter struct{ total, weight uint64 }

// denialWindow is a Misra-Gries summary. It is guaranteed to contain every key with
// more than 2/maxKeysPerWindow of the sampled denials.
type denialWindow struct {
	counters    map[denialKey]*denialCounter
	isEstimated bool
}

// deniedCallers tracks the callers with the most denials in the last minute. Sampling
// limits it to a few thousand updates per second at any denial rate.
type deniedCallers struct {
	mu sync.Mutex
	// windows is ordered newest first. windows[0] started at windowStartTime.
	windows         [windowCount]denialWindow
	windowStartTime time.Time
	// sampleCount is the number of samples in this second, and skipCount the denials to skip before the next.
	sampleCount, skipCount uint64
}

// sampleDenials samples decisions, which contains deniedCount denials.
func (d *deniedCallers) sampleDenials(decisions []admission.Decision, deniedCount uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := 0; d.skipCount < deniedCount; i++ {
		request, result := &decisions[i].Request, decisions[i].Result
		if result == nil || result.Allowed {
			continue
		}
		if deniedCount--; d.skipCount > 0 {
			d.skipCount--
			continue
		}
		key := denialKey{request.TenantID, request.PrincipalID, result.Label.Tier, result.Label.Limit}
		d.windows[0].addDenials(key, d.samplingInterval())
		d.sampleCount++
		// A fixed interval could always miss a caller whose requests have fixed indexes in each batch.
		d.skipCount = rand.Uint64N(2*d.samplingInterval() - 1)
	}
	d.skipCount -= deniedCount
}

// samplingInterval is the mean number of denials that one sample represents.
func (d *deniedCallers) samplingInterval() uint64 { return 1 << min(d.sampleCount/samplesPerRate, 16) }

func (w *denialWindow) addDenials(key denialKey, count uint64) {
	w.isEstimated = w.isEstimated || count > 1
	counter := w.counters[key]
	if counter == nil {
		if w.counters == nil {
			w.counters = map[denialKey]*denialCounter{}
		} else if len(w.counters) >= maxKeysPerWindow {
			w.evictLightKeys()
		}
		// The ids may be substrings of a request body, which they would keep in memory.
		key.tenantID, key.principalID = strings.Clone(key.tenantID), strings.Clone(key.principalID)
		counter = new(denialCounter)
		w.counters[key] = counter
	}
	counter.total, counter.weight = counter.total+count, counter.weight+count
}

// evictLightKeys subtracts the median weight from every counter, which evicts at least half of the keys.
func (w *denialWindow) evictLightKeys() {
	weights := make([]uint64, 0, maxKeysPerWindow)
	for _, counter := range w.counters {
		weights = append(weights, counter.weight)
	}
	slices.Sort(weights)
	median := weights[len(weights)/2]
	for key, counter := range w.counters {
		if counter.weight -= min(counter.weight, median); counter.weight == 0 {
			delete(w.counters, key)
		}
	}
	w.isEstimated = true
}

// startSecond resets the sampling rate, and rotates the windows that have ended by now.
func (d *deniedCallers) startSecond(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sampleCount, d.skipCount = 0, 0
	if d.windowStartTime.IsZero() {
		d.windowStartTime = now
	}
	if elapsedCount := int(min(now.Sub(d.windowStartTime)/windowDuration, windowCount)); elapsedCount > 0 {
		copy(d.windows[elapsedCount:], d.windows[:])
		clear(d.windows[:elapsedCount])
		d.windowStartTime = now
	}
}

// listMostDenied returns up to maxCount callers, in descending order of denials.
func (d *deniedCallers) listMostDenied(maxCount int) (mostDenied []DenialCount, isEstimated bool) {
	sums := denialSums{}
	d.mu.Lock()
	for _, window := range d.windows {
		for key, counter := range window.counters {
			sums[key] += counter.total
		}
		isEstimated = isEstimated || window.isEstimated
	}
	d.mu.Unlock()
	return sums.listLargest(maxCount), isEstimated
}
