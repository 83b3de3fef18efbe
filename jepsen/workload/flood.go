package workload

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

const (
	floodInterval = 40 * time.Millisecond
	// unreachableCapacityUnits is more than a flooder can send in the longest run.
	unreachableCapacityUnits = 1_000_000_000
)

// flooder fills one table without exceeding its own limits.
type flooder struct {
	table    string
	maxRows  int
	tenant   string
	reserves bool
	// principalCount is the number of principals, which are used round-robin. With 0 the caller is anonymous.
	principalCount int
	batchSize      int
	capacityUnits  int64
	// limitFields are the remaining YAML fields of its base limit.
	limitFields string
}

// flooders are a tenant, a tenant's anonymous callers, a tenant with many principals, and one principal. Each starts
// once the table of the one before is full.
var flooders = []flooder{
	{
		table: "log_entries", maxRows: 1000, tenant: "log-flood", principalCount: 16, batchSize: 16,
		capacityUnits: 70, limitFields: "algorithm: sliding_log, window: 24h",
	},
	{
		table: "reservations", maxRows: 1000, tenant: "reservation-flood", reserves: true, batchSize: 40,
		capacityUnits: unreachableCapacityUnits, limitFields: "refill: 1/24h",
	},
	{
		table: "buckets", maxRows: 1000, tenant: "bucket-flood", principalCount: 1200, batchSize: 40,
		capacityUnits: 1, limitFields: "refill: 1/24h",
	},
	{
		table: "requests", maxRows: 4000, tenant: "request-flood", principalCount: 1, batchSize: 200,
		capacityUnits: unreachableCapacityUnits, limitFields: "refill: 1/24h",
	},
}

func (f *flooder) buildRequest(sequenceNumber int) history.Request {
	id := fmt.Sprintf("%s-%d", f.table, sequenceNumber)
	request := history.Request{Tenant: f.tenant, ID: id, CostUnits: 1, Reserve: f.reserves}
	if f.principalCount > 0 {
		request.Principal = strconv.Itoa(sequenceNumber % f.principalCount)
	}
	return request
}

// runFlooder sends batches for flooders[index] until ctx is done, and summarizes the responses in
// History.Floods[index].
func (w *FullTables) runFlooder(ctx context.Context, index int) {
	f, random := &flooders[index], w.newRandom(len(bystanderTenants)+index)
	for index > 0 && !w.isFull(index-1) {
		if !sleep.For(ctx, floodInterval) {
			return
		}
	}
	requests := make([]history.Request, f.batchSize)
	for sentCount, interval := 0, floodInterval; sleep.For(ctx, interval); sentCount += f.batchSize {
		for i := range requests {
			requests[i] = f.buildRequest(sentCount + i)
		}
		attempts := w.API.Consume(ctx, chooseRandom(random, w.Nodes()), requests, attemptTimeout)
		now := w.Recorder.Now()
		interval = floodInterval
		w.Recorder.Update(func(h *history.History) {
			flood := &h.Floods[index]
			for _, attempt := range attempts {
				switch {
				case attempt.Result == history.Decided && attempt.Verdict.Allowed:
					flood.PassCounts[attempt.Principal]++
				case attempt.TableFull && strings.Contains(attempt.Detail, "tables."+f.table):
					if flood.Full.End == 0 {
						flood.Full.Start = now
					}
					// A lower rate keeps the table full and leaves CPU time for the nodes.
					flood.Full.End, interval = now, 4*floodInterval
				}
			}
		})
	}
}

func (w *FullTables) isFull(index int) (isFull bool) {
	w.Recorder.Update(func(h *history.History) { isFull = h.Floods[index].Full.End > 0 })
	return isFull
}
