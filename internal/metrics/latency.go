package metrics

import (
	"slices"
	"time"
)

// latencyBoundsMicros are the upper bounds of all buckets but the last.
var latencyBoundsMicros = [...]int64{
	100, 200, 300, 500, 750, 1_000, 1_500, 2_000, 3_000, 5_000, 7_500, 10_000, 15_000, 20_000, 30_000, 50_000, 75_000,
	100_000, 250_000, 500_000, 1_000_000, 2_500_000, 5_000_000,
}

const latencyBucketCount = len(latencyBoundsMicros) + 1

func findLatencyBucket(latency time.Duration) int {
	index, _ := slices.BinarySearch(latencyBoundsMicros[:], latency.Microseconds())
	return index
}

// latencyHistogram counts decisions by bucket. Unlike percentiles, the histograms of several nodes can be added.
type latencyHistogram [latencyBucketCount]uint64

func (h *latencyHistogram) sumCounts() (total uint64) {
	for _, count := range h {
		total += count
	}
	return total
}

// estimateQuantileMicros interpolates within a bucket, as Prometheus does. It returns 0 if h is empty.
func (h *latencyHistogram) estimateQuantileMicros(quantile float64) int64 {
	rank := quantile * float64(h.sumCounts())
	if rank == 0 {
		return 0
	}
	var lowerMicros int64
	for i, upperMicros := range latencyBoundsMicros {
		count := float64(h[i])
		if rank <= count {
			return lowerMicros + int64(float64(upperMicros-lowerMicros)*rank/count)
		}
		rank, lowerMicros = rank-count, upperMicros
	}
	return lowerMicros
}
