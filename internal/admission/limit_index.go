package admission

import (
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// LimitInfo describes the limit or rule that a verdict names.
type LimitInfo struct {
	// IsPublic is true for a limit of a tier or customer. The name and size of a
	// rule are not shown to end clients.
	IsPublic   bool
	CountsCost bool
}

// limitKey has an empty tier for the entry that applies to all other tiers.
type limitKey struct{ tier, limit string }

// limitIndex is derived from one View and is immutable.
type limitIndex struct {
	view   *fsm.View
	limits map[limitKey]LimitInfo
	// delayedRoutes names the routes that an enforced leaky_bucket can apply to.
	delayedRoutes   map[string]bool
	delaysAllRoutes bool
}

func newLimitIndex(view *fsm.View) *limitIndex {
	index := &limitIndex{view: view, limits: map[limitKey]LimitInfo{}, delayedRoutes: map[string]bool{}}
	if view.Policy == nil {
		return index
	}
	for _, rule := range view.Rules.All() {
		index.addLimit("", &rule.Limit)
		index.addDelayedRoutes(&rule.Limit, rule.Match.Routes)
	}
	for limit := range view.Policy.Limits() {
		index.addLimit("", limit)
		index.addDelayedRoutes(limit, limit.Routes)
	}
	for _, tier := range view.Policy.Tiers {
		for i := range tier.Limits {
			index.addLimit(tier.Name, &tier.Limits[i])
		}
	}
	return index
}

func (index *limitIndex) addLimit(tier string, limit *policy.Limit) {
	index.limits[limitKey{tier, limit.Name}] = LimitInfo{
		IsPublic: !limit.Per.IsRuleScope(), CountsCost: limit.Counts == policy.CountsCost,
	}
}

// addDelayedRoutes treats an empty routeNames as all routes.
func (index *limitIndex) addDelayedRoutes(limit *policy.Limit, routeNames []string) {
	if limit.Algorithm != bucket.LeakyBucket || limit.Observe {
		return
	}
	index.delaysAllRoutes = index.delaysAllRoutes || len(routeNames) == 0
	for _, name := range routeNames {
		index.delayedRoutes[name] = true
	}
}

// canDelay reports whether a PASS on one of routes can have a delay.
func (index *limitIndex) canDelay(routes []*policy.Route) bool {
	return index.delaysAllRoutes ||
		slices.ContainsFunc(routes, func(route *policy.Route) bool { return index.delayedRoutes[route.Name] })
}

func (c *Controller) loadLimitIndex(view *fsm.View) *limitIndex {
	index := c.limitIndex.Load()
	if index == nil || index.view != view {
		index = newLimitIndex(view)
		c.limitIndex.Store(index)
	}
	return index
}

// DescribeLimit returns the zero LimitInfo if label names a limit that no longer exists.
func (c *Controller) DescribeLimit(label *fsm.Label) LimitInfo {
	limits := c.loadLimitIndex(c.options.Cluster.View()).limits
	if info, found := limits[limitKey{label.Tier, label.Limit}]; found {
		return info
	}
	return limits[limitKey{limit: label.Limit}]
}
