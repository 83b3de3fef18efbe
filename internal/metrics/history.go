package metrics

import (
	"slices"
	"sync"
	"time"
)

const (
	// MaxActivitySeconds is the longest period that FetchClusterActivity can cover.
	MaxActivitySeconds = 300
	// marginSeconds are stored and sent in addition to those requested, because nodes
	// do not end a second at exactly the same time.
	marginSeconds     = 2
	maxHistorySeconds = MaxActivitySeconds + marginSeconds
)

// outcomeCounts holds the counts and latencies of outcomes. Its JSON is sent between nodes.
type outcomeCounts struct {
	Pass    uint64           `json:"pass,omitzero"`
	Fail    uint64           `json:"fail,omitzero"`
	Error   uint64           `json:"error,omitzero"`
	Latency latencyHistogram `json:"latency,omitzero"`
}

// combineCounts applies operator to each pair of corresponding counts.
func combineCounts(a, b outcomeCounts, operator func(a, b uint64) uint64) outcomeCounts {
	a.Pass, a.Fail, a.Error = operator(a.Pass, b.Pass), operator(a.Fail, b.Fail), operator(a.Error, b.Error)
	for i := range a.Latency {
		a.Latency[i] = operator(a.Latency[i], b.Latency[i])
	}
	return a
}

func addUint64(a, b uint64) uint64      { return a + b }
func subtractUint64(a, b uint64) uint64 { return a - b }

// history holds the counts of each recent second.
type history struct {
	mu sync.Mutex
	// seconds are consecutive, oldest first. The last one ended at endTime, with totals as the running sums.
	seconds []outcomeCounts
	endTime time.Time
	totals  outcomeCounts
}

// appendSecond records the second that ends at endTime, from the running sums in totals.
func (h *history) appendSecond(endTime time.Time, totals outcomeCounts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.endTime.IsZero() {
		// A suspended process misses seconds.
		missedCount := min(max(0, int(endTime.Sub(h.endTime)/time.Second)-1), maxHistorySeconds)
		h.seconds = append(h.seconds, make([]outcomeCounts, missedCount)...)
	}
	h.seconds = append(h.seconds, combineCounts(totals, h.totals, subtractUint64))
	h.seconds, h.endTime, h.totals = h.seconds[max(0, len(h.seconds)-maxHistorySeconds):], endTime, totals
}

// copyLastSeconds returns up to maxCount seconds, and the time at which the last one ended.
func (h *history) copyLastSeconds(maxCount int) ([]outcomeCounts, time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.seconds[len(h.seconds)-min(max(maxCount, 0), len(h.seconds)):]), h.endTime
}
