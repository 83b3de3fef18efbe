package modelapi

import (
	"math"
	"math/bits"
	"strings"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Version is incremented whenever the same route and body could produce a different Estimate.
const Version = 2

// Estimate is the cost of a request and the route that it is charged to.
type Estimate struct {
	Route *policy.Route
	Units int64
	// Model is empty unless the route has a cost rule and the body unambiguously names one.
	Model           string
	RequireIdentity bool
}

// EstimateCost returns the cost of a request on route. Errors are client errors, and wrap
// ErrMalformedBody, ErrUnsupportedEncoding or ErrBodyTooLarge.
func EstimateCost(route *policy.Route, body Body) (Estimate, error) {
	return FindHighestCost([]*policy.Route{route}, body)
}

// FindHighestCost returns the estimate for a request that could map to any of routes, which must
// not be empty. Units is the highest cost on any route, and RequireIdentity is true if any route
// requires it. On a route with IsAlias set, an invalid body costs the route's default and is not an
// error.
func FindHighestCost(routes []*policy.Route, body Body) (Estimate, error) {
	var (
		estimate    Estimate
		chosenUnits int64
		usage       *requestUsage
		bodyErr     error
	)
	for _, route := range routes {
		units := route.CostUnits
		if route.CostRule != nil && len(body.Bytes) > 0 {
			if usage == nil && bodyErr == nil {
				usage, bodyErr = readRequestUsage(body)
				// If the key is ambiguous, some servers use their default model, so the model is unknown.
				if bodyErr == nil && usage.modelKey.isUnambiguous() {
					estimate.Model = canonicalizeModel(route.CostRule, usage.model)
				}
			}
			if bodyErr == nil {
				units = computeCost(route, usage)
			} else if !route.IsAlias {
				return Estimate{}, bodyErr
			}
		}
		if estimate.Route == nil || rankRoute(route) > rankRoute(estimate.Route) ||
			rankRoute(route) == rankRoute(estimate.Route) && units > chosenUnits {
			estimate.Route, chosenUnits = route, units
		}
		estimate.Units = max(estimate.Units, units)
		estimate.RequireIdentity = estimate.RequireIdentity || route.RequireIdentity
	}
	return estimate, nil
}

// rankRoute returns the priority of route for Estimate.Route. Routes with their own limits rank
// highest, so that also matching a more expensive route does not bypass those limits.
func rankRoute(route *policy.Route) int {
	switch {
	case route.HasLimits:
		return 2
	case route.Name != "":
		return 1
	default:
		return 0
	}
}

func computeCost(route *policy.Route, usage *requestUsage) int64 {
	rule := route.CostRule
	inputTokens := ceilDiv(usage.textBytes, uint64(rule.BytesPerToken)) + usage.tokenIDCount
	outputCount, limitTokens, isLimited := usage.getOutputBounds(rule.API)
	weight, isKnownModel := findModelWeight(rule, usage)

	// The product of two weights in thousandths is in millionths. A saturated result still exceeds
	// bucket.MaxUnits after the division.
	millionths := saturatingMul(uint64(weight), saturatingAdd(
		saturatingMul(inputTokens, uint64(rule.InputWeight)),
		saturatingMul(saturatingMul(outputCount, limitTokens), uint64(rule.OutputWeight))))
	units := saturatingAdd(ceilDiv(millionths, uint64(policy.UnitWeight*policy.UnitWeight)),
		saturatingMul(usage.toolCount, uint64(rule.PerToolUnits)))
	if !isLimited {
		units = max(units, saturatingMul(outputCount, uint64(route.CostUnits)))
	}
	if !isKnownModel || usage.usesStoredInput(rule.API) {
		units = max(units, uint64(route.CostUnits))
	}
	return int64(min(max(units, 1), bucket.MaxUnits))
}

// findModelWeight returns the weight of the requested model. If the model is ambiguous or not in
// rule.Models, it returns the highest weight and known is false.
func findModelWeight(rule *policy.CostRule, usage *requestUsage) (weight policy.Weight, known bool) {
	if len(rule.Models) == 0 {
		return policy.UnitWeight, true
	}
	if weight, listed := rule.Models[usage.model]; listed && usage.modelKey.isUnambiguous() {
		return weight, true
	}
	for _, listed := range rule.Models {
		weight = max(weight, listed)
	}
	return weight, false
}

// canonicalizeModel returns the key of rule.Models that equals model ignoring case, or model if
// there is none, so that changing case does not bypass per-model limits.
func canonicalizeModel(rule *policy.CostRule, model string) string {
	if _, listed := rule.Models[model]; listed {
		return model
	}
	var canonicalName string
	for listed := range rule.Models {
		if strings.EqualFold(listed, model) {
			canonicalName = max(canonicalName, listed)
		}
	}
	if canonicalName == "" {
		return model
	}
	return canonicalName
}

func saturatingMul(a, b uint64) uint64 {
	if high, low := bits.Mul64(a, b); high == 0 {
		return low
	}
	return math.MaxUint64
}

func saturatingAdd(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

func ceilDiv(a, b uint64) uint64 { return a/b + min(a%b, 1) }
