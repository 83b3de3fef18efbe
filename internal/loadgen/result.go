package loadgen

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	maxLatency = time.Hour
	// maxIntervals bounds the series: a day, at the default step. Later intervals
	// still count in the totals.
	maxIntervals = 86_400
)

// Result is what a run measured.
type Result struct {
	Summary
	// NoResponse is the part of Error that got no HTTP response.
	NoResponse int64 `json:"unanswered"`
	// FirstError describes the first call with an error.
	FirstError string `json:"first_error,omitzero"`
	// Unsent counts the calls of a fixed rate that were scheduled but found no free worker before the run
	// ended. The latencies exclude them.
	Unsent int64 `json:"unsent"`
	// LongestGapMs is the longest time without a verdict, including at the start and the end of the run.
	LongestGapMs float64    `json:"longest_gap_ms"`
	Series       []Interval `json:"series"`
}

// Interval is one step of a run.
type Interval struct {
	// EndSeconds counts from the start of the run.
	EndSeconds float64 `json:"end_seconds"`
	Summary
}

// Summary describes the calls of a period.
type Summary struct {
	Seconds float64 `json:"seconds"`
	Calls   int64   `json:"calls"`
	Counts
	// DecisionsPerSecond counts verdicts, not errors.
	DecisionsPerSecond float64 `json:"decisions_per_second"`
	// Latency is of whole calls, those that ended in an error included.
	Latency Latency `json:"latency_ms"`
}

// Latency holds percentiles in milliseconds, to three significant digits.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

// accumulator collects the data of a Summary.
type accumulator struct {
	start     time.Time
	counts    Counts
	latencyUs *hdrhistogram.Histogram
}

func newAccumulator(start time.Time) accumulator {
	return accumulator{start: start, latencyUs: hdrhistogram.New(1, maxLatency.Microseconds(), 3)}
}

func (t *accumulator) summarize(end time.Time) Summary {
	ms := func(percentile float64) float64 { return float64(t.latencyUs.ValueAtPercentile(percentile)) / 1000 }
	seconds := max(end.Sub(t.start), time.Nanosecond).Seconds()
	return Summary{
		Seconds:            seconds,
		Calls:              t.latencyUs.TotalCount(),
		Counts:             t.counts,
		DecisionsPerSecond: float64(t.counts.VerdictCount()) / seconds,
		Latency:            Latency{ms(50), ms(90), ms(99), ms(99.9), ms(100)},
	}
}

// recorder collects the results of all workers.
type recorder struct {
	mu              sync.Mutex
	total, interval accumulator
	series          []Interval
	noResponseCount int64
	firstError      string
	lastVerdict     time.Time
	longestGap      time.Duration
}

func newRecorder(start time.Time) *recorder {
	return &recorder{total: newAccumulator(start), interval: newAccumulator(start), lastVerdict: start}
}

func (r *recorder) recordCall(result *CallResult) {
	latency := min(max(result.Received.Sub(result.Due), time.Microsecond), maxLatency)
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.interval.latencyUs.RecordValue(latency.Microseconds()) // It is within range.
	r.interval.counts.add(result.Counts)
	if result.VerdictCount() > 0 {
		r.closeGap(result.Received)
	}
	if result.Status == 0 {
		r.noResponseCount += result.Error
	}
	if result.Error > 0 && r.firstError == "" {
		r.firstError = describeError(result)
	}
}

func (r *recorder) closeGap(at time.Time) {
	if gap := at.Sub(r.lastVerdict); gap > 0 {
		r.longestGap, r.lastVerdict = max(r.longestGap, gap), at
	}
}

func describeError(result *CallResult) string {
	if result.Err != nil {
		return result.Err.Error()
	}
	// In a batch, the first problem may come after many verdicts.
	text := result.Body
	if _, detail, found := bytes.Cut(text, []byte(`"detail":`)); found {
		text, _, _ = bytes.Cut(detail, []byte("}"))
	}
	if result.Status == http.StatusOK {
		return fmt.Sprintf("%.300s", bytes.TrimSpace(text))
	}
	return fmt.Sprintf("HTTP %d: %.300s", result.Status, bytes.TrimSpace(text))
}

// finishInterval ends the current interval and returns it.
func (r *recorder) finishInterval(now time.Time) Interval {
	r.mu.Lock()
	defer r.mu.Unlock()
	interval := Interval{now.Sub(r.total.start).Seconds(), r.interval.summarize(now)}
	if len(r.series) < maxIntervals {
		r.series = append(r.series, interval)
	}
	r.total.counts.add(r.interval.counts)
	r.total.latencyUs.Merge(r.interval.latencyUs)
	r.interval.latencyUs.Reset()
	r.interval.start, r.interval.counts = now, Counts{}
	return interval
}

// buildResult is called once, after the last call.
func (r *recorder) buildResult(end time.Time) *Result {
	r.finishInterval(end)
	r.closeGap(end)
	return &Result{
		Summary:      r.total.summarize(end),
		NoResponse:   r.noResponseCount,
		FirstError:   r.firstError,
		LongestGapMs: float64(r.longestGap.Microseconds()) / 1000,
		Series:       r.series,
	}
}
