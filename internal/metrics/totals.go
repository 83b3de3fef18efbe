package metrics

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quorumgate/quorumgate/internal/admission"
)

// The values of the label "outcome".
const (
	outcomePass  = "PASS"
	outcomeFail  = "FAIL"
	outcomeError = "ERROR"
)

// The codes with the outcome ERROR are consecutive.
const (
	firstErrorCode = admission.CodeNoQuorum
	errorCodeCount = admission.CodeNotReady - firstErrorCode + 1
)

var (
	decisionsDesc = newDesc("decisions_total", "Requests handled by this node, by outcome.", "outcome")
	errorsDesc    = newDesc("errors_total", "ERROR outcomes, by cause.", "cause")
	replaysDesc   = newDesc("replays_total", "Verdicts that replayed the first one for their request id.")
	invalidDesc   = newDesc("invalid_requests_total",
		"Requests that were read but were invalid as sent, such as a reused id or a cost above a limit's capacity.")
	exemptDesc = newDesc("exempt_requests_total",
		"Requests that /v1/gate allowed without a charge, because the policy exempts them.")
	degradedDesc = newDesc("degraded_decisions_total",
		"Verdicts for which a rule needed a signal that was missing, stale or not trusted.")
	durationDesc = newDesc("decision_duration_seconds",
		"Time from a parsed request to its outcome. Each request of a batch counts.")
)

func newDesc(name, help string, labelNames ...string) *prometheus.Desc {
	return prometheus.NewDesc(namePrefix+name, help, labelNames, nil)
}

// totals holds the counters that do not depend on the policy. They are atomics because
// a call adds many observations at once, which a prometheus.Histogram does not support.
type totals struct {
	passed, denied, replayed, invalid, exempt, degraded atomic.Uint64
	errorsByCode                                        [errorCodeCount]atomic.Uint64
	latencyBuckets                                      [latencyBucketCount]atomic.Uint64
	latencySumMicros                                    atomic.Uint64
}

// addIfNonzero avoids a write to a shared cache line if delta is zero.
func addIfNonzero(counter *atomic.Uint64, delta uint64) {
	if delta > 0 {
		counter.Add(delta)
	}
}

// countUndecided counts requests without a verdict, and returns how many have the outcome ERROR.
func (t *totals) countUndecided(err *admission.Error, requestCount uint64) (errorCount uint64) {
	switch {
	case err == nil:
		t.exempt.Add(requestCount)
	case !err.Code.IsUnavailable():
		t.invalid.Add(requestCount)
	default:
		t.errorsByCode[err.Code-firstErrorCode].Add(requestCount)
		return requestCount
	}
	return 0
}

func (t *totals) countCall(call *callCounts, duration time.Duration) {
	addIfNonzero(&t.passed, call.passed)
	addIfNonzero(&t.denied, call.denied)
	addIfNonzero(&t.replayed, call.replayed)
	outcomeCount := call.passed + call.denied + call.errored
	addIfNonzero(&t.latencyBuckets[findLatencyBucket(duration)], outcomeCount)
	addIfNonzero(&t.latencySumMicros, outcomeCount*uint64(duration.Microseconds()))
}

func (t *totals) loadCounts() outcomeCounts {
	counts := outcomeCounts{Pass: t.passed.Load(), Fail: t.denied.Load()}
	for i := range t.errorsByCode {
		counts.Error += t.errorsByCode[i].Load()
	}
	for i := range t.latencyBuckets {
		counts.Latency[i] = t.latencyBuckets[i].Load()
	}
	return counts
}

// Describe implements prometheus.Collector.
func (t *totals) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(t, out) }

// Collect implements prometheus.Collector.
func (t *totals) Collect(out chan<- prometheus.Metric) {
	counts := t.loadCounts()
	out <- newConstCounter(decisionsDesc, counts.Pass, outcomePass)
	out <- newConstCounter(decisionsDesc, counts.Fail, outcomeFail)
	out <- newConstCounter(decisionsDesc, counts.Error, outcomeError)
	for i := range errorCodeCount {
		cause := strings.TrimPrefix((firstErrorCode + i).RecordType(), "urn:quorumgate:")
		out <- newConstCounter(errorsDesc, t.errorsByCode[i].Load(), cause)
	}
	out <- newConstCounter(replaysDesc, t.replayed.Load())
	out <- newConstCounter(invalidDesc, t.invalid.Load())
	out <- newConstCounter(degradedDesc, t.degraded.Load())
	out <- newConstCounter(exemptDesc, t.exempt.Load())

	var cumulativeCount uint64
	buckets := map[float64]uint64{}
	for i, boundMicros := range latencyBoundsMicros {
		cumulativeCount += counts.Latency[i]
		buckets[float64(boundMicros)/1e6] = cumulativeCount
	}
	sumSeconds := float64(t.latencySumMicros.Load()) / 1e6
	out <- prometheus.MustNewConstHistogram(durationDesc, counts.Latency.sumCounts(), sumSeconds, buckets)
}

func newConstCounter(desc *prometheus.Desc, value uint64, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labelValues...)
}
