package check

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/workload"
)

const epochMs = 1_800_000_000_000

// injectedBugs selects the defects of simulatedLimiter.
type injectedBugs struct {
	loseStateAtMs, jumpAtMs, stallAtMs                        int64
	noDeduplication, roundDown, chargeDenied, chargeUncharged bool
	refillOnChange, denyEarly                                 bool
}

// simulatedLimiter generates histories for the checkers. It uses exact fractions, and shares no code with the product
// or the model.
type simulatedLimiter struct {
	injectedBugs
	policy   history.Policy
	tier     string
	nowMs    int64
	buckets  map[history.Bucket]*fractionBucket
	verdicts map[string]api.Verdict
	records  []history.Record
}

type fractionBucket struct {
	limit             history.Limit
	spent, excessRate *big.Rat
}

func computeRatePerMs(l history.Limit) *big.Rat {
	return big.NewRat(l.RefillUnits, l.RefillSeconds*1000)
}

func newRational(n int64) *big.Rat   { return big.NewRat(n, 1) }
func floorRational(r *big.Rat) int64 { return new(big.Int).Div(r.Num(), r.Denom()).Int64() }

func (b *fractionBucket) computeBalance() *big.Rat {
	return new(big.Rat).Sub(newRational(b.limit.CapacityUnits), b.spent)
}

// computeWaitMs returns the exact time until the balance reaches units.
func (b *fractionBucket) computeWaitMs(units int64) *big.Rat {
	ms, from := new(big.Rat), b.computeBalance()
	if from.Sign() < 0 {
		ms.Quo(from.Neg(from), b.excessRate)
		from = new(big.Rat)
	}
	return ms.Add(ms, from.Quo(from.Sub(newRational(units), from), computeRatePerMs(b.limit)))
}

func (b *fractionBucket) refillFor(ms *big.Rat) {
	if b.computeBalance().Sign() < 0 {
		if toZero := b.computeWaitMs(0); toZero.Cmp(ms) < 0 {
			b.spent, ms = newRational(b.limit.CapacityUnits), new(big.Rat).Sub(ms, toZero)
		} else {
			b.spent.Sub(b.spent, new(big.Rat).Mul(ms, b.excessRate))
			return
		}
	}
	if b.spent.Sub(b.spent, new(big.Rat).Mul(ms, computeRatePerMs(b.limit))).Sign() < 0 {
		b.spent = new(big.Rat)
	}
}

func (l *simulatedLimiter) advanceTime(realMs int64) {
	nowMs := epochMs + realMs
	if l.jumpAtMs > 0 && realMs >= l.jumpAtMs {
		nowMs += 5000
	}
	if l.stallAtMs > 0 {
		nowMs = min(nowMs, epochMs+l.stallAtMs)
	}
	if l.loseStateAtMs > 0 && realMs >= l.loseStateAtMs {
		l.loseStateAtMs = 0
		clear(l.buckets)
	}
	for _, b := range l.buckets {
		b.refillFor(newRational(nowMs - l.nowMs))
		if l.roundDown {
			b.spent = big.NewRat(-floorRational(new(big.Rat).Mul(b.spent, newRational(-1000))), 1000)
		}
	}
	l.nowMs = nowMs
}

func (l *simulatedLimiter) applyLimitChanges() {
	for key, b := range l.buckets {
		for _, limit := range l.policy.FindTier(l.tier).Limits {
			if limit.Name != key.Limit {
				continue
			}
			if b.computeBalance().Sign() >= 0 {
				b.excessRate = computeRatePerMs(b.limit)
			}
			if b.limit = limit; computeRatePerMs(limit).Cmp(b.excessRate) > 0 {
				b.excessRate = computeRatePerMs(limit)
			}
		}
	}
	if l.refillOnChange {
		clear(l.buckets)
	}
}

func (l *simulatedLimiter) decideAndRecord(r history.Request) api.Verdict {
	v := l.computeVerdict(r)
	v.LedgerPosition, v.ReceiptSHA256 = uint64(len(l.records)), hashRequestID(fmt.Sprint(len(l.records)))
	l.records = append(l.records, history.Record{
		Position:        v.LedgerPosition,
		Receipt:         v.ReceiptSHA256,
		IsDecision:      true,
		RequestIDSHA256: hashRequestID(r.ID),
		Outcome:         v.Outcome,
		Replayed:        v.Replayed,
	})
	return v
}

func (l *simulatedLimiter) computeVerdict(r history.Request) api.Verdict {
	if v, known := l.verdicts[r.ID]; known && !l.noDeduplication {
		v.Replayed = true
		return v
	}
	tier := l.policy.FindTier(l.tier)
	v := api.Verdict{Outcome: api.OutcomeFail, DecidedAtMs: l.nowMs, Tier: tier.Name, PolicyVersion: l.policy.Version}
	var reportedBucket *fractionBucket
	for _, limit := range tier.Limits {
		if l.buckets[limit.SelectBucket(r)] == nil {
			l.buckets[limit.SelectBucket(r)] = &fractionBucket{limit: limit, spent: new(big.Rat)}
		}
		b, requiredUnits := l.buckets[limit.SelectBucket(r)], limit.ComputeCharge(r)
		if l.denyEarly {
			requiredUnits++
		}
		if waitMs := -floorRational(new(big.Rat).Neg(b.computeWaitMs(requiredUnits))); waitMs > v.RetryAfterMs {
			reportedBucket, v.RetryAfterMs = b, waitMs
		}
	}
	if v.Allowed = reportedBucket == nil; v.Allowed {
		v.Outcome = api.OutcomePass
	}
	countFurtherRequests := func(b *fractionBucket) int64 {
		return floorRational(b.computeBalance()) / b.limit.ComputeCharge(r)
	}
	for _, limit := range tier.Limits {
		b := l.buckets[limit.SelectBucket(r)]
		if v.Allowed || l.chargeDenied && b.computeBalance().Cmp(newRational(limit.ComputeCharge(r))) >= 0 {
			b.spent.Add(b.spent, newRational(limit.ComputeCharge(r)))
		}
		if v.Allowed && (reportedBucket == nil || countFurtherRequests(b) < countFurtherRequests(reportedBucket)) {
			reportedBucket = b
		}
	}
	v.Limit = reportedBucket.limit.Name
	v.RemainingMilliunits = max(0, floorRational(new(big.Rat).Mul(reportedBucket.computeBalance(), newRational(1000))))
	l.verdicts[r.ID] = v
	return v
}

// simulateHistory generates 2 s of overlapping attempts on one tenant, with lost responses and retries. If
// withChanges is set, it includes policy and entitlement changes.
func simulateHistory(seed uint64, withChanges bool, bugs injectedBugs) *history.History {
	random := rand.New(rand.NewPCG(seed, 0))
	h := &history.History{Policy: workload.NewPolicy(seed, 1), Members: []string{"n1"}}
	l := &simulatedLimiter{
		injectedBugs: bugs,
		policy:       h.Policy,
		buckets:      map[history.Bucket]*fractionBucket{},
		verdicts:     map[string]api.Verdict{},
	}
	var retryQueue []history.Request
	for realMs := int64(100); realMs < 2100; realMs += random.Int64N(8) {
		l.advanceTime(realMs)
		at := time.Duration(realMs) * time.Millisecond
		span := history.Span{Start: at - time.Duration(random.Int64N(1e7)), End: at + time.Duration(random.Int64N(1e7))}
		roll := random.IntN(100)
		if roll < 4 {
			if withChanges {
				h.Changes = append(h.Changes, l.applyRandomChange(random, span)...)
			}
			continue
		}
		a := history.Attempt{Span: span, Node: "n1", Result: history.Decided, Request: history.Request{
			Tenant:    "t",
			Principal: []string{"ann", "bob"}[random.IntN(2)],
			ID:        fmt.Sprint("r", len(h.Attempts)),
			CostUnits: 1 + random.Int64N(5),
		}}
		if len(retryQueue) > 0 && roll > 85 {
			a.Request, retryQueue = retryQueue[0], retryQueue[1:]
		}
		switch {
		case roll < 7:
			if a.Result = history.Uncharged; l.chargeUncharged {
				l.decideAndRecord(a.Request)
			}
		case roll < 9:
			a.Result = history.Unknown
		case roll < 11:
			a.Result = history.Unknown
			l.decideAndRecord(a.Request)
		default:
			a.Verdict = l.decideAndRecord(a.Request)
		}
		if roll < 15 && random.IntN(20) > 0 {
			retryQueue = append(retryQueue, a.Request)
		}
		h.Attempts = append(h.Attempts, a)
	}
	agreed := []api.NodeStatus{
		{Name: "n1", Term: 2, StateIndex: 9, StateDigest: "a"},
		{Name: "n2", Term: 2, StateIndex: 9, StateDigest: "a"},
	}
	for _, node := range agreed {
		h.Ledgers = append(h.Ledgers,
			history.Ledger{Node: node.Name, Size: uint64(len(l.records)), Root: "a", Records: slices.Clone(l.records)})
	}
	h.End = 3 * time.Second
	h.Polls = []history.Poll{
		{Nodes: agreed, Complete: true},
		{Span: history.Span{Start: h.End, End: h.End}, Nodes: agreed, Complete: true},
	}
	return h
}

func (l *simulatedLimiter) applyRandomChange(random *rand.Rand, span history.Span) []history.Change {
	change := history.Change{Span: span, AtMs: l.nowMs}
	if random.IntN(3) == 0 {
		next := workload.NewPolicy(random.Uint64(), l.policy.Version+1)
		l.policy, change.Policy = next, &next
	} else {
		l.tier = l.policy.Tiers[random.IntN(3)].Name
		change.Entitlement = &history.Entitlement{Tenant: "t", Tier: l.tier}
	}
	l.applyLimitChanges()
	if random.IntN(10) == 0 {
		change.AtMs, change.End = 0, history.Never
	}
	return []history.Change{change}
}
