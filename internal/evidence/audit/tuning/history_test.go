package tuning

import (
	"crypto/ed25519"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

const startMs = 1_800_000_000_000

// cluster drives a state machine like a node does, with identities and signals, and collects its records.
type cluster struct {
	t         *testing.T
	state     *fsm.State
	timestamp fsm.Timestamp
	records   []fsm.Record
}

func newCluster(t *testing.T, text string) *cluster {
	c := &cluster{t: t, state: fsm.New(), timestamp: fsm.Timestamp{ClusterMs: startMs}}
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	envelope, err := policy.Sign([]byte(text), key)
	requireNoError(t, err)
	c.applyChange(
		fsm.Change{Kind: fsm.Bootstrap, PolicyKeys: []ed25519.PublicKey{ed25519.PublicKey(key[ed25519.SeedSize:])}},
	)
	c.applyChange(fsm.Change{Kind: fsm.SetPolicy, Envelope: envelope})
	return c
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c *cluster) applyProposal(add func(*fsm.Proposal)) {
	keep := func(r *fsm.Record) { c.records = append(c.records, *r) }
	_, err := c.state.Apply(fsm.AppendEntryHeader(nil, c.timestamp), nil, keep)
	requireNoError(c.t, err)
	proposal := fsm.NewProposal(c.state.View(), 1)
	proposal.DeadlineMs = math.MaxInt64
	add(&proposal)
	_, err = c.state.Apply(proposal.Append(fsm.AppendEntryHeader(nil, c.timestamp)), nil, keep)
	requireNoError(c.t, err)
}

func (c *cluster) applyChange(change fsm.Change) {
	c.applyProposal(func(p *fsm.Proposal) { p.AddChange(&change) })
}

func (c *cluster) setEntitlement(tenant, principal, tier string) {
	c.applyChange(
		fsm.Change{
			Kind:        fsm.SetEntitlement,
			Entitlement: fsm.Entitlement{TenantID: tenant, PrincipalID: principal, Tier: tier},
		},
	)
}

func (c *cluster) sendRequest(kind fsm.RequestKind, id string, f match.Request) {
	request := fsm.Request{
		Kind:      kind,
		Tenant:    fsm.ComputeDigest(f.Tenant),
		Scope:     fsm.ComputeScopeDigest(f.Tenant, f.Principal),
		ID:        fsm.ComputeDigest(id),
		CostUnits: f.CostUnits,
	}
	if f.Principal != "" {
		request.Principal = fsm.ComputeDigest(f.Principal)
	}
	if len(f.Routes) > 0 {
		request.Route = f.Routes[0]
	}
	c.applyProposal(func(p *fsm.Proposal) {
		if rules := c.state.View().Rules; len(rules.All()) > 0 && kind != fsm.Settle {
			matched, degraded := rules.Index().Match(nil, &f)
			buf := fsm.AppendRuleMatchesHeader(nil, f.Signals.Known, degraded)
			for _, rule := range matched {
				buf = fsm.AppendRuleMatch(buf, rule.Name, match.ComputeKey(rule, &f))
			}
			request.RuleMatches = fsm.RuleMatches(buf)
		}
		p.AddRequest(&request)
	})
}

// sendBurst sends count requests of costUnits in the same millisecond.
func (c *cluster) sendBurst(kind fsm.RequestKind, principal string, count int, costUnits int64) {
	for range count {
		c.sendRequest(
			kind, fmt.Sprint(len(c.records)),
			match.Request{Tenant: "acme", Principal: principal, Routes: []string{"chat"}, CostUnits: costUnits},
		)
	}
}

// feedRecords passes the records starting at index from to addRecord. Like an export, it first passes a copy
// of the earlier policy.
func (c *cluster) feedRecords(from int, addRecord func(*fsm.Record, bool) error) {
	if from > 1 {
		requireNoError(c.t, addRecord(&c.records[1], true))
	}
	for i := from; i < len(c.records); i++ {
		requireNoError(c.t, addRecord(&c.records[i], false))
	}
}

func (c *cluster) simulatePolicy(text string, from int, period Period) *Simulation {
	simulator, err := NewSimulator([]byte(text), period)
	requireNoError(c.t, err)
	c.feedRecords(from, simulator.AddRecord)
	outcome, err := simulator.Finish()
	requireNoError(c.t, err)
	return outcome
}

const allFeaturesPolicy = `version: 1
idempotency_window: 2s
tiers:
  - name: free
    limits:
      - {name: base, capacity: 30, refill: 100/3s}
      - {name: pace, algorithm: leaky_bucket, counts: requests, capacity: 5, refill: 50/7s}
      - {name: quota, algorithm: fixed_window, per: tenant, capacity: 50, window: 700ms}
      - {name: trial, algorithm: sliding_counter, capacity: 12, window: 1s, observe: true}
  - name: pro
    limits:
      - {name: base, algorithm: sliding_log, capacity: 40, window: 1s}
      - {name: quota, algorithm: fixed_window, per: tenant, capacity: 80, window: 700ms}
customers:
  - {tenant: t0, principal: p0, limits: [{name: base, algorithm: sliding_counter, capacity: 20, window: 1s}]}
routes:
  - {name: chat, cost: 5}
rules:
  - name: wave
    match: {asns: [1]}
    count_by: [asn]
    limit: {counts: requests, capacity: 8, refill: 15/s}
    action: block
    hold: 1s
  - name: named
    match: {tenants: [t1], cost_at_least: 3}
    except: [{tenant: t1, principal: p1}]
    count_by: [principal]
    limit: {capacity: 15, refill: 10/s}
  - name: gpu
    match: {routes: [chat]}
    limit: {capacity: 100, refill: 200/s}
    feedback: {backend: gpus, floor: 0.1, interval: 200ms, latency_ms: {relax_below: 100, tighten_above: 200.5}}
`

// generateHistory returns a cluster with every kind of record that can affect a verdict.
func generateHistory(t *testing.T, seed uint64) *cluster {
	c, random := newCluster(t, allFeaturesPolicy), rand.New(rand.NewPCG(seed, 0))
	sent := []match.Request{{}}
	entitlement := func() fsm.Entitlement {
		return fsm.Entitlement{
			TenantID:    fmt.Sprint("t", random.IntN(2)),
			PrincipalID: []string{"", "p0", "p1", "p2"}[random.IntN(4)],
			Tier:        []string{"free", "pro"}[random.IntN(2)],
		}
	}
	for i := range 3000 {
		c.timestamp.ClusterMs += random.Int64N(12)
		recent := max(0, len(sent)-1-random.IntN(30))
		switch roll := random.IntN(200); {
		case roll < 4:
			c.applyChange(
				fsm.Change{
					Kind:        []fsm.ChangeKind{fsm.SetEntitlement, fsm.RemoveEntitlement}[roll/3],
					Entitlement: entitlement(),
				},
			)
		case roll < 6:
			id := fmt.Sprint(i)
			c.applyChange(fsm.Change{Kind: fsm.BeginImport, ImportID: id})
			c.applyChange(
				fsm.Change{
					Kind:         fsm.StageImport,
					ImportID:     id,
					Entitlements: []fsm.Entitlement{entitlement(), entitlement(), entitlement()},
				},
			)
			c.applyChange(fsm.Change{Kind: []fsm.ChangeKind{fsm.CommitImport, fsm.AbortImport}[roll%2], ImportID: id})
		case roll < 9:
			c.applyChange(fsm.Change{Kind: fsm.AddRestriction + fsm.ChangeKind(roll%3), Rule: fsm.RuleChange{
				Name:       "brief",
				Text:       "{name: brief, match: {asns: [2]}, limit: {capacity: 9, refill: 9/s}}",
				DurationMs: 900,
				MayReplace: true,
			}})
		case roll < 12:
			c.applyChange(
				fsm.Change{
					Kind: fsm.ReportBackend,
					Rule: fsm.RuleChange{
						Name: "gpus",
						Report: feedback.Report{
							random.Int64N(250 * feedback.FullShare),
							feedback.MetricAbsent,
							feedback.MetricAbsent,
						},
					},
				},
			)
		case roll < 20 && recent > 0:
			c.sendRequest(fsm.RequestKind(recent%2), fmt.Sprint(recent), sent[recent])
		case roll < 70 && recent > 0:
			f := sent[recent]
			f.CostUnits = random.Int64N(10)
			c.sendRequest(fsm.Settle, fmt.Sprint(recent), f)
		default:
			subject := entitlement()
			f := match.Request{
				Tenant:    subject.TenantID,
				Principal: subject.PrincipalID,
				Routes:    []string{[]string{"", "chat"}[random.IntN(2)]},
				CostUnits: 1 + random.Int64N(7),
			}
			f.Signals.Known, f.Signals.ASN = policy.SignalASN, random.Uint32N(4)
			if roll == 199 {
				c.timestamp.CalendarOffsetMs = random.Int64N(2000) - 1000
			}
			c.sendRequest(fsm.RequestKind(len(sent)%2), fmt.Sprint(len(sent)), f)
			sent = append(sent, f)
		}
	}
	return c
}
