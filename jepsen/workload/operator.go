package workload

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

const meanChangePause = 150 * time.Millisecond

// operator changes policies and entitlements, one write at a time, including during faults.
type operator struct {
	*Workload
	random  *rand.Rand
	version int64
}

func (o *operator) run(ctx context.Context) {
	for sleep.For(ctx, time.Duration(o.random.Int64N(int64(2*meanChangePause)))) {
		if o.random.IntN(3) > 0 {
			e := history.Entitlement{
				Tenant: chooseRandom(o.random, dynamicTenants),
				Tier:   chooseRandom(o.random, tierNames),
			}
			if o.random.IntN(2) == 0 {
				e.Principal = chooseRandom(o.random, principals)
			}
			body := encodeJSON(api.Entitlement{TenantID: e.Tenant, PrincipalID: e.Principal, Tier: e.Tier})
			o.writeChange(ctx, api.PathEntitlements, body, history.Change{Entitlement: &e})
			continue
		}
		o.version++
		next := NewPolicy(o.Seed, o.version)
		envelope, err := policy.Sign(FormatPolicy(next), o.PolicyKey)
		if err != nil {
			o.Recorder.RecordIncident("policy %d could not be signed: %v", next.Version, err)
			return
		}
		o.writeChange(ctx, api.PathPolicy, envelope, history.Change{Policy: &next})
	}
}

// writeChange retries a change until it is acknowledged, and records every attempt that may have been applied.
func (o *operator) writeChange(ctx context.Context, path string, body []byte, change history.Change) {
	for {
		node := chooseRandom(o.random, o.Nodes())
		var response struct {
			ChangedAtMs int64 `json:"changed_at_ms"`
		}
		change.Span = history.Span{Start: o.Recorder.Now(), End: history.Never}
		result, detail := o.API.sendRequest(ctx, http.MethodPut, node.URL+path, body, 2*attemptTimeout).
			decodeResult(&response)
		switch result {
		case history.Decided:
			change.End, change.AtMs = o.Recorder.Now(), response.ChangedAtMs
		case history.Unknown, history.Uncharged:
		default:
			o.Recorder.RecordIncident("%s responded to PUT %s with %s", node.Name, path, detail)
			return
		}
		if result != history.Uncharged {
			o.Recorder.Update(func(h *history.History) { h.Changes = append(h.Changes, change) })
		}
		if result == history.Decided || !sleep.For(ctx, meanChangePause) {
			return
		}
	}
}
