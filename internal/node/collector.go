package node

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Between collections the heap may grow by a headroom in bytes or by heapHeadroomPercent,
// whichever is more. A collection mostly scans connections and their requests, so the
// headroom grows with the size of their stacks, up to maxHeadroomBytes.
const (
	minHeadroomBytes     = 48 << 20
	maxHeadroomBytes     = 256 << 20
	headroomPerStackByte = 128
	heapHeadroomPercent  = 15
)

// tuneGarbageCollector replaces Go's default of doubling the heap, unless GOGC is set.
// With a small state the default collects dozens of times a second. With a large one
// it doubles the memory of tables that are almost free to scan.
func tuneGarbageCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const minHeapBytes = 4 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for percent := 0; ctx.Err() == nil; <-ticker.C {
		metrics.Read(samples)
		liveBytes, stackBytes := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		headroomBytes := min(max(minHeadroomBytes, headroomPerStackByte*stackBytes), maxHeadroomBytes)
		targetPercent := max(heapHeadroomPercent, int(100*headroomBytes/max(minHeapBytes, liveBytes)))
		// SetGCPercent stops the world briefly, so small changes are skipped.
		if targetPercent*4 < percent*3 || targetPercent*3 > percent*4 {
			percent = targetPercent
			debug.SetGCPercent(percent)
		}
	}
}
