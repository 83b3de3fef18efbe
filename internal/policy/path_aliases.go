package policy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Backends serve one endpoint under several paths: with a format extension (Rails), without the API
// version, or under a provider-specific prefix (LiteLLM). Such a path is an alias of the route, and
// is charged to it. An alias is only a heuristic, so it never makes a request invalid.

var (
	versionSegmentPattern = regexp.MustCompile(`^[vV][0-9]+((alpha|beta)[0-9]*)?$`)
	// providerPrefixPattern matches the prefixes under which model proxies serve a provider's API.
	providerPrefixPattern = regexp.MustCompile(`^(?i)/((openai|anthropic)(/v1)?|openai/deployments/.+|engines/.+)$`)
)

// initAliasRoutes sets aliasRoute on every pattern. It must run after Route.HasLimits has been set.
func (r *router) initAliasRoutes() {
	for i := range r.patterns {
		aliasRoute := *r.patterns[i].route
		aliasRoute.IsAlias = true
		r.patterns[i].aliasRoute = &aliasRoute
	}
}

// findAlias returns the pattern with the longest endpoint of which path is an alias, or nil. It
// considers only patterns that are more specific than r.patterns[matchIndex], the direct match.
// matchIndex is len(r.patterns) for an unmatched request. GET, HEAD and OPTIONS have no aliases,
// because a web page at /models is not the API endpoint /v1/models.
func (r *router) findAlias(matchIndex int, method, host, path string) (longest *pattern) {
	isUnmatched := matchIndex == len(r.patterns)
	if !isUnmatched && !r.patterns[matchIndex].hasWildcard ||
		method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions {
		return nil
	}
	path = trimTrailingSlash(path)
	stem := path
	if dot := strings.LastIndexByte(path, '.'); dot > strings.LastIndexByte(path, '/') {
		stem = path[:dot]
	}
	minLength := 1
	for i := range r.patterns[:matchIndex] {
		p := &r.patterns[i]
		if len(p.endpoint) < minLength || !p.matchesMethodAndHost(method, host, r.hosts[host]) {
			continue
		}
		allowProviderPrefix := isUnmatched && p.route.CostRule != nil
		if p.isAlias(path, allowProviderPrefix) || stem != path && p.isAlias(stem, allowProviderPrefix) {
			longest, minLength = p, len(p.endpoint)+1
		}
	}
	return longest
}

// addAliasRoute adds the route of alias to routes, unless their tenants or limits conflict, which
// would make the request ambiguous. On a conflict, the alias replaces a single route that is no
// stricter, and is otherwise ignored.
func (p *Policy) addAliasRoute(routes []*Route, alias *pattern) []*Route {
	if slices.Contains(routes, alias.route) {
		return routes
	}
	combined := append(slices.Clip(routes), alias.aliasRoute)
	hasOtherTenant := slices.ContainsFunc(routes, func(r *Route) bool { return r.Tenant != alias.route.Tenant })
	switch {
	case !hasOtherTenant && !p.HaveDifferentLimits(combined):
		return combined
	case len(routes) == 1 && !routes[0].isStricterThan(alias.route):
		return combined[1:]
	default:
		return routes
	}
}

// isStricterThan reports whether r has a higher cost than other, or a kind of control that other lacks.
func (r *Route) isStricterThan(other *Route) bool {
	return r.CostUnits > other.CostUnits || r.CostRule != nil && other.CostRule == nil ||
		r.RequireIdentity && !other.RequireIdentity || r.HasLimits && !other.HasLimits
}

// findEndpoint returns the segments of p after any API version, or nil if p has no
// aliases because those begin or end with a wildcard.
func (p *pattern) findEndpoint() []string {
	endpoint := p.segments
	if len(endpoint) > 0 && versionSegmentPattern.MatchString(endpoint[0]) {
		endpoint = endpoint[1:]
	}
	if p.isPrefix || len(endpoint) == 0 || endpoint[0] == "*" || endpoint[len(endpoint)-1] == "*" {
		return nil
	}
	return endpoint
}

// isAlias reports whether path is p.endpoint, either alone, after an API version or, if
// allowProviderPrefix is true, after a match of providerPrefixPattern. A version other than that of
// p is a different API.
func (p *pattern) isAlias(path string, allowProviderPrefix bool) bool {
	for i := len(p.endpoint) - 1; i >= 0; i-- {
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 || p.endpoint[i] != "*" && !equalIgnoringCase(path[slash+1:], p.endpoint[i]) {
			return false
		}
		path = path[:slash]
	}
	switch {
	case path == "" || allowProviderPrefix && providerPrefixPattern.MatchString(path):
		return true
	case len(p.endpoint) < len(p.segments):
		return strings.EqualFold(path[1:], p.segments[0])
	default:
		return versionSegmentPattern.MatchString(path[1:])
	}
}
