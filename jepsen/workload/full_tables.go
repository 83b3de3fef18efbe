package workload

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// A bystander sends ordinary traffic while the flooders fill the tables. Its limit keeps it below a hundredth of
// each table. The last two share their tenants with flooders.
var bystanderTenants = []string{"newcomers", "regular", "reservation-flood", "request-flood"}

const (
	bystanderCostUnits = 3
	// newcomerInterval is how often the first bystander changes its principal, which needs new buckets.
	newcomerInterval = 3 * time.Second
	// passesPerReservation keeps the reservations few, since they are left to expire.
	passesPerReservation = 12
)

// FullTablesPolicy has the limit of the bystanders.
var FullTablesPolicy = history.Policy{Version: 1, Tiers: []history.Tier{{
	Name: "free", Limits: []history.Limit{{Name: "base", CapacityUnits: 10, RefillUnits: 40, RefillSeconds: 7}},
}}}

// BuildFullTablesPolicyText returns FullTablesPolicy with small tables, short windows and the flooders' limits.
func BuildFullTablesPolicyText() []byte {
	var text bytes.Buffer
	text.WriteString("version: 1\nidempotency_window: 3s\nreservation_window: 3s\ntables:\n")
	for _, f := range flooders {
		fmt.Fprintf(&text, "  %s: %d\n", f.table, f.maxRows)
	}
	text.WriteString("tiers:\n  - name: free\n    limits:\n")
	writeLimit(&text, FullTablesPolicy.Tiers[0].Limits[0])
	var anonymous, customers bytes.Buffer
	for _, f := range flooders {
		limits := fmt.Sprintf("limits: [{name: base, capacity: %d, %s}]", f.capacityUnits, f.limitFields)
		switch f.principalCount {
		case 0:
			fmt.Fprintf(&anonymous, "anonymous: {%s}\n", limits)
		case 1:
			fmt.Fprintf(&customers, "  - {tenant: %s, principal: %q, %s}\n",
				f.tenant, f.buildRequest(0).Principal, limits)
		default:
			fmt.Fprintf(&customers, "  - {tenant: %s, %s}\n", f.tenant, limits)
		}
	}
	// This limit never denies. It makes each PASS of these bystanders need a log entry.
	for _, tenant := range bystanderTenants[:2] {
		fmt.Fprintf(&customers,
			"  - {tenant: %s, limits: [{name: log, algorithm: sliding_log, capacity: 1000, window: 1s}]}\n", tenant)
	}
	return fmt.Appendf(text.Bytes(), "%scustomers:\n%s", &anonymous, &customers)
}

// FullTables is the traffic of the scenario history.FullTables. It sends no id twice, because its idempotency
// window is shorter than a fault.
type FullTables struct {
	*Workload
	bystanders []*bystander
}

// NewFullTables uses the settings of w.
func NewFullTables(w *Workload) *FullTables {
	traffic := &FullTables{Workload: w}
	for index := range bystanderTenants {
		traffic.bystanders = append(traffic.bystanders,
			&bystander{Workload: w, index: index, random: w.newRandom(index)})
	}
	w.Recorder.Update(func(h *history.History) {
		for _, f := range flooders {
			flood := history.Flood{Table: f.table, CapacityUnits: f.capacityUnits, PassCounts: map[string]int64{}}
			h.Floods = append(h.Floods, flood)
		}
	})
	return traffic
}

// Run sends requests until ctx is done.
func (w *FullTables) Run(ctx context.Context) {
	var running sync.WaitGroup
	for index := range flooders {
		running.Go(func() { w.runFlooder(ctx, index) })
	}
	for _, b := range w.bystanders {
		running.Go(func() {
			for sleep.For(ctx, time.Duration(b.random.Int64N(int64(2*w.Pause)))) {
				b.sendRequest(context.WithoutCancel(ctx), chooseRandom(b.random, w.Nodes()), attemptTimeout)
			}
		})
	}
	running.Wait()
}

// CheckFlooded returns an error until every table has been full, or a bystander has been rejected, which already
// decides the run.
func (w *FullTables) CheckFlooded() (err error) {
	w.Recorder.Update(func(h *history.History) {
		index := slices.IndexFunc(h.Floods, func(flood history.Flood) bool { return flood.Full.End == 0 })
		if index >= 0 && !slices.ContainsFunc(h.Attempts, func(a history.Attempt) bool { return a.TableFull }) {
			err = fmt.Errorf("tables.%s is not full", h.Floods[index].Table)
		}
	})
	return err
}

// Finalize is called after Run. It sends requests to each node until the node decides one, or until ctx is done.
func (w *FullTables) Finalize(ctx context.Context) {
	for _, node := range w.Nodes() {
		for ctx.Err() == nil {
			attempt := w.bystanders[1].sendRequest(ctx, node, finalTimeout)
			if attempt.Result == history.Decided || attempt.TableFull {
				break
			}
			sleep.For(ctx, floodInterval)
		}
	}
}

type bystander struct {
	*Workload
	// index is its position in bystanderTenants.
	index     int
	random    *rand.Rand
	sentCount int
	// passCount includes the requests whose outcome is unknown.
	passCount int
}

func (b *bystander) sendRequest(ctx context.Context, node Node, timeout time.Duration) history.Attempt {
	b.sentCount++
	request := history.Request{
		Tenant: bystanderTenants[b.index], Principal: "ann", ID: fmt.Sprintf("b%d-%d", b.index, b.sentCount),
		CostUnits: bystanderCostUnits, Reserve: b.passCount%passesPerReservation == 0,
	}
	if b.index == 0 {
		request.Principal = fmt.Sprint("newcomer-", int64(b.Recorder.Now()/newcomerInterval))
	}
	attempt := b.sendAndRecord(ctx, node, []history.Request{request}, timeout, false)[0]
	if attempt.Verdict.Allowed || attempt.Result == history.Unknown {
		b.passCount++
	}
	return attempt
}
