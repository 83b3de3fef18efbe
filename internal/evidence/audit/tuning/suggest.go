package tuning

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Values of Suggestion.Method: limits derived from normal usage, from spend ceilings or from backend capacity.
const (
	MethodNormal  = "normal"
	MethodSpend   = "spend"
	MethodBackend = "backend"
)

// minPrincipalsForP99 is the number of principals below which p99 equals the maximum.
const minPrincipalsForP99 = 100

// Goals are the operator's inputs to SuggestLimits.
type Goals struct {
	// HeadroomPercent is added to p99.
	HeadroomPercent int64
	// BackendUnits is the backend's capacity in one window. Zero disables MethodBackend.
	BackendUnits int64
	// Ceilings maps each tier to the maximum spend of one principal in SpendPeriodMs, in the currency of
	// PricePerMillion. An empty map disables MethodSpend.
	Ceilings        map[string]*big.Rat
	PricePerMillion *big.Rat
	SpendPeriodMs   int64
}

// Suggestions are the peaks of the traffic and the limits derived from them.
type Suggestions struct {
	DecisionRange `json:",inline"`
	WindowMs      int64        `json:"window_ms"`
	Tiers         []TierPeaks  `json:"tiers"`
	Candidates    []Suggestion `json:"suggestions"`
	Notes         Notes        `json:"notes"`
}

// Suggestion is a base limit for each tier.
type Suggestion struct {
	Method string      `json:"way"`
	Limits []BaseLimit `json:"limits"`
	// Policy is the last recorded policy with Limits applied and its version incremented. It is empty if the
	// result would be invalid, and Problem then has the reason.
	Policy  string `json:"policy,omitzero"`
	Problem string `json:"problem,omitzero"`
}

// BaseLimit is a token bucket that refills RefillUnits every RefillMs.
type BaseLimit struct {
	Tier          string `json:"tier"`
	CapacityUnits int64  `json:"capacity_units"`
	RefillUnits   int64  `json:"refill_units"`
	RefillMs      int64  `json:"refill_ms"`
}

// FormatRefill returns the refill rate in policy syntax.
func (l BaseLimit) FormatRefill() string {
	unit, unitMs := "s", int64(1000)
	if l.RefillMs%3_600_000 == 0 {
		unit, unitMs = "h", 3_600_000
	} else if l.RefillMs%60_000 == 0 {
		unit, unitMs = "m", 60_000
	}
	return fmt.Sprintf("%d/%d%s", l.RefillUnits, l.RefillMs/unitMs, unit)
}

// SuggestLimits derives limits for the tiers of the last policy in the evidence.
func (a *PeakAnalyzer) SuggestLimits(goals Goals) (*Suggestions, error) {
	suggestions := &Suggestions{DecisionRange: a.decisionRange, WindowMs: a.windowMs}
	if a.decisionRange.Decisions == 0 {
		return nil, fmt.Errorf("%w, other than for anonymous callers", ErrNoDecisions)
	}
	for _, tier := range a.policy.Tiers {
		suggestions.Tiers = append(suggestions.Tiers, a.computeTierPeaks(tier.Name))
	}
	demands := a.computeDemands(suggestions)
	if demands == nil {
		return nil, errors.New("no request was admitted in that time on a tier of the last policy")
	}
	a.addSuggestion(suggestions, MethodNormal, a.scaleDemands(demands, 100+goals.HeadroomPercent, big.NewInt(100)))
	if len(goals.Ceilings) > 0 {
		limits, err := a.deriveSpendLimits(demands, &goals)
		if err != nil {
			return nil, err
		}
		a.addSuggestion(suggestions, MethodSpend, limits)
	}
	if goals.BackendUnits > 0 {
		demand := new(big.Int)
		for i, tierDemand := range demands {
			activeCount := int64(max(1, suggestions.Tiers[i].MostActive))
			demand.Add(demand, new(big.Int).Mul(big.NewInt(tierDemand), big.NewInt(activeCount)))
		}
		a.addSuggestion(suggestions, MethodBackend, a.scaleDemands(demands, goals.BackendUnits, demand))
	}
	a.addNotes(suggestions)
	return suggestions, nil
}

func findBaseLimit(tier policy.Tier) *policy.Limit {
	return &tier.Limits[slices.IndexFunc(tier.Limits, func(l policy.Limit) bool { return l.Name == policy.BaseLimit })]
}

func (a *PeakAnalyzer) countsCost() bool {
	return findBaseLimit(a.policy.Tiers[0]).Counts == policy.CountsCost
}

// computeDemands returns each tier's p99 in the unit that the base limit counts, raised to at least the demand
// of the tier below. It returns nil if no tier had traffic.
func (a *PeakAnalyzer) computeDemands(suggestions *Suggestions) []int64 {
	demands := make([]int64, len(suggestions.Tiers))
	for i, tier := range suggestions.Tiers {
		demands[i] = tier.Requests.P99
		if a.countsCost() {
			demands[i] = tier.Cost.P99
		}
	}
	referenceIndex := slices.IndexFunc(demands, func(tierDemand int64) bool { return tierDemand > 0 })
	if referenceIndex < 0 {
		return nil
	}
	computeRate := func(i int) float64 {
		r := findBaseLimit(a.policy.Tiers[i]).Rate()
		return float64(r.Units) / float64(r.PeriodMs)
	}
	for i, tier := range suggestions.Tiers {
		if demands[i] == 0 {
			scaledDemand := float64(demands[referenceIndex]) * computeRate(i) / computeRate(referenceIndex)
			demands[i] = int64(min(max(1, math.Round(scaledDemand)), bucket.MaxUnits))
			suggestions.Notes.Add("Tier %q had no traffic, so it keeps its current ratio to %q.",
				tier.Tier, suggestions.Tiers[referenceIndex].Tier)
		} else {
			referenceIndex = i
		}
		if i > 0 && demands[i] < demands[i-1] {
			demands[i] = demands[i-1]
			suggestions.Notes.Add(
				"Tier %q peaks lower than %q, and gets the same limit, since a higher tier may not allow less.",
				tier.Tier, suggestions.Tiers[i-1].Tier,
			)
		}
	}
	return demands
}

// clampToUnits rounds amount down, and clamps it to [1, bucket.MaxUnits].
func clampToUnits(amount *big.Rat) int64 {
	quotient := new(big.Int).Quo(amount.Num(), amount.Denom())
	if !quotient.IsInt64() {
		return bucket.MaxUnits
	}
	return min(max(1, quotient.Int64()), bucket.MaxUnits)
}

// scaleDemands returns limits that allow each tier its demand times numerator/denominator per window.
func (a *PeakAnalyzer) scaleDemands(demands []int64, numerator int64, denominator *big.Int) (limits []BaseLimit) {
	factor := new(big.Rat).SetFrac(big.NewInt(numerator), denominator)
	for i, tierDemand := range demands {
		allowed := clampToUnits(new(big.Rat).Mul(big.NewRat(tierDemand, 1), factor))
		limits = append(limits, BaseLimit{a.policy.Tiers[i].Name, allowed, allowed, a.windowMs})
	}
	return limits
}

// deriveSpendLimits divides the units that each ceiling buys between capacity and refill, because a principal
// can spend both in one period.
func (a *PeakAnalyzer) deriveSpendLimits(demands []int64, goals *Goals) ([]BaseLimit, error) {
	if !a.countsCost() {
		return nil, errors.New("the base limit counts requests, so it cannot enforce a spend ceiling")
	}
	for _, name := range slices.Sorted(maps.Keys(goals.Ceilings)) {
		if !slices.ContainsFunc(a.policy.Tiers, func(t policy.Tier) bool { return t.Name == name }) {
			return nil, fmt.Errorf("there is a spend ceiling for %q, but policy version %d has no such tier",
				name, a.policy.Version)
		}
	}
	limits := make([]BaseLimit, len(demands))
	for i, tier := range slices.Backward(a.policy.Tiers) {
		ceiling := goals.Ceilings[tier.Name]
		if ceiling == nil {
			return nil, fmt.Errorf("tier %q needs a spend ceiling too", tier.Name)
		}
		millions := new(big.Rat).Quo(ceiling, goals.PricePerMillion)
		affordableUnits := clampToUnits(millions.Mul(millions, big.NewRat(1_000_000, 1)))
		if affordableUnits < 2 {
			return nil, fmt.Errorf("the spend ceiling of tier %q buys fewer than 2 units", tier.Name)
		}
		capacity := min(
			clampToUnits(new(big.Rat).Mul(big.NewRat(demands[i], 1), big.NewRat(100+goals.HeadroomPercent, 100))),
			affordableUnits/2,
		)
		limits[i] = BaseLimit{tier.Name, capacity, affordableUnits - capacity, goals.SpendPeriodMs}
		if i+1 < len(limits) {
			above := limits[i+1]
			if ceiling.Cmp(goals.Ceilings[above.Tier]) > 0 {
				return nil, fmt.Errorf("tier %q has a higher spend ceiling than %q above it", tier.Name, above.Tier)
			}
			limits[i].RefillUnits = min(limits[i].RefillUnits, above.RefillUnits)
		}
	}
	return limits, nil
}

func (a *PeakAnalyzer) addSuggestion(suggestions *Suggestions, method string, limits []BaseLimit) {
	suggestion := Suggestion{Method: method, Limits: limits}
	if text, err := rewritePolicy(&a.policy, limits); err != nil {
		suggestion.Problem = err.Error()
	} else {
		suggestion.Policy = string(text)
	}
	suggestions.Candidates = append(suggestions.Candidates, suggestion)
	for i, limit := range limits {
		if largest := suggestions.Tiers[i].LargestCostUnits; a.countsCost() && limit.CapacityUnits < largest {
			suggestions.Notes.Add("Under %q, a request of %d units, as tier %q had, would never fit.",
				method, largest, limit.Tier)
		}
	}
}

func (a *PeakAnalyzer) addNotes(suggestions *Suggestions) {
	for _, tier := range suggestions.Tiers {
		if tier.Denied > 0 && !a.includeDenied {
			suggestions.Notes.Add(
				"In tier %q the current limits clipped the peaks of %d of %d principals. "+
					"--include-denied also counts their denied requests, including retries.",
				tier.Tier,
				tier.Denied,
				tier.Principals,
			)
		}
		if tier.Principals > 0 && tier.Principals < minPrincipalsForP99 {
			suggestions.Notes.Add("Tier %q has fewer than %d principals, so its p99 is its heaviest one.",
				tier.Tier, minPrincipalsForP99)
		}
	}
	if a.decisionRange.ToMs-a.decisionRange.FromMs < a.windowMs {
		suggestions.Notes.Add("The decisions span less than one window.")
	}
	if a.hasReservations {
		suggestions.Notes.Add("Reservations count at their estimates, which is what must fit when they are made.")
	}
	if a.anonymousCount > 0 {
		suggestions.Notes.Add("Decisions for anonymous callers, who share their buckets, are excluded (%d).",
			a.anonymousCount)
	}
}
