package metrics

import (
	"slices"
	"testing"
	"time"
)

func newPasses(count uint64, latency time.Duration) (result outcomeCounts) {
	result.Pass, result.Latency[findLatencyBucket(latency)] = count, count
	return result
}

func TestAggregatorAlignsNodesByAge(t *testing.T) {
	now := time.UnixMilli(1_000_500)
	aggregator := newActivityAggregator(now, 3)
	aggregator.addNode(&nodeActivity{
		Seconds:    []outcomeCounts{newPasses(7, 0), newPasses(1, 0), newPasses(2, 0), newPasses(90, time.Millisecond)},
		AgeMs:      498,
		MostDenied: []DenialCount{{PrincipalID: "a", Count: 5}, {PrincipalID: "b", Count: 4}},
	}, now)
	// This node responds late, and has recorded one more second by then.
	aggregator.addNode(&nodeActivity{
		Seconds: []outcomeCounts{newPasses(20, 0), newPasses(10, time.Second), newPasses(1000, 0)}, AgeMs: 110,
		MostDenied: []DenialCount{{PrincipalID: "b", Count: 3}}, IsEstimated: true,
	}, now.Add(600*time.Millisecond))

	actual := aggregator.buildActivity(nil)
	expected := []ActivitySample{
		{EndMs: 998_000, Pass: 1, P50Micros: 50, P99Micros: 99},
		{EndMs: 999_000, Pass: 22, P50Micros: 50, P99Micros: 99},
		{EndMs: 1_000_000, Pass: 100, P50Micros: 888, P99Micros: 950_000},
	}
	if !slices.Equal(actual.Samples, expected) {
		t.Errorf("actual %+v", actual.Samples)
	}
	expectedDenials := []DenialCount{{PrincipalID: "b", Count: 7}, {PrincipalID: "a", Count: 5}}
	if !actual.IsEstimated || !slices.Equal(actual.MostDenied, expectedDenials) {
		t.Errorf("actual %+v, estimated %v", actual.MostDenied, actual.IsEstimated)
	}
}

func TestHistoryPadsMissedSecondsAndStaysBounded(t *testing.T) {
	var h history
	start := time.Now()
	h.appendSecond(start, outcomeCounts{Pass: 2})
	h.appendSecond(start.Add(3*time.Second), outcomeCounts{Pass: 7})
	if actual, _ := h.copyLastSeconds(10); !slices.Equal(actual, []outcomeCounts{{Pass: 2}, {}, {}, {Pass: 5}}) {
		t.Errorf("actual %+v", actual)
	}
	h.appendSecond(start.Add(1000*time.Hour), outcomeCounts{Pass: 8})
	actual, _ := h.copyLastSeconds(1 << 30)
	if len(actual) != MaxActivitySeconds+marginSeconds || actual[len(actual)-1].Pass != 1 {
		t.Errorf("actual length %d", len(actual))
	}
}
