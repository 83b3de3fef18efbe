package policy

import (
	"cmp"
	"slices"
	"strings"
)

// router holds the routes that have a match, most specific first.
type router struct {
	patterns []pattern
	hosts    map[string]bool
	// isCanonical is true if no pattern has an uppercase letter or a trailing slash.
	isCanonical bool
}

type pattern struct {
	route *Route
	// method is empty for all methods.
	method   string
	segments []string
	// isPrefix is true if the pattern ends in a wildcard that matches any number of segments.
	isPrefix         bool
	hasTrailingSlash bool
	hasWildcard      bool
	// endpoint is the result of findEndpoint.
	endpoint []string
	// aliasRoute is a copy of route with IsAlias set.
	aliasRoute *Route
}

// matchMode lists the differences that a backend ignores when it compares paths.
type matchMode struct{ ignoreCase, ignoreTrailingSlash bool }

var matchModes = []matchMode{{false, false}, {true, false}, {false, true}, {true, true}}

func newRouter(routes []Route) router {
	r := router{hosts: map[string]bool{}, isCanonical: true}
	for i := range routes {
		match := routes[i].Match
		if match == nil {
			continue
		}
		p := newPattern(&routes[i])
		path := strings.Join(p.segments, "/")
		r.patterns = append(r.patterns, p)
		r.isCanonical = r.isCanonical && !p.hasTrailingSlash && path == strings.ToLower(path)
		if match.Host != "" {
			r.hosts[match.Host] = true
		}
	}
	slices.SortStableFunc(r.patterns, func(a, b pattern) int {
		return cmp.Or(strings.Compare(a.buildSortKey(), b.buildSortKey()),
			compareEmptyLast(a.route.Match.Host, b.route.Match.Host),
			compareEmptyLast(a.method, b.method))
	})
	return r
}

func newPattern(route *Route) pattern {
	p := pattern{route: route, method: route.Match.Method}
	if p.method == "ANY" || p.method == "ALL" { // Other routers' names for all methods.
		p.method = ""
	}
	p.segments, p.isPrefix, p.hasTrailingSlash = splitPathPattern(route.Match.Path)
	p.hasWildcard, p.endpoint = p.isPrefix || slices.Contains(p.segments, "*"), p.findEndpoint()
	return p
}

// getCanonicalMatch returns equal values for patterns that match the same requests.
func (p pattern) getCanonicalMatch() Match {
	path := strings.ToLower(strings.Join(p.segments, "/"))
	if p.isPrefix {
		path += "/**"
	}
	return Match{Host: p.route.Match.Host, Method: p.method, Path: path}
}

// buildSortKey returns a key that sorts more specific patterns first: a literal segment, then *,
// then a trailing /*.
func (p pattern) buildSortKey() string {
	var ranks []byte
	for _, segment := range p.segments {
		if segment == "*" {
			ranks = append(ranks, '2')
		} else {
			ranks = append(ranks, '1')
		}
	}
	if p.isPrefix {
		ranks = append(ranks, '3')
	}
	return string(ranks)
}

func compareEmptyLast(a, b string) int { return min(len(b), 1) - min(len(a), 1) }

func (p *pattern) matchesMethodAndHost(method, host string, isKnownHost bool) bool {
	return (p.method == "" || p.method == method) &&
		(!isKnownHost || p.route.Match.Host == "" || p.route.Match.Host == host)
}

func (p *pattern) matchesPath(path string, mode matchMode) bool {
	for _, expected := range p.segments {
		rest, ok := strings.CutPrefix(path, "/")
		if !ok {
			return false
		}
		end := strings.IndexByte(rest, '/')
		if end < 0 {
			end = len(rest)
		}
		actual := rest[:end]
		isMatch := actual == expected || expected == "*" && actual != "" ||
			mode.ignoreCase && equalIgnoringCase(actual, expected)
		if !isMatch {
			return false
		}
		path = rest[end:]
	}
	if p.isPrefix || mode.ignoreTrailingSlash {
		return p.isPrefix || strings.Trim(path, "/") == ""
	}
	return p.hasTrailingSlash && path == "/" || !p.hasTrailingSlash && path == ""
}

// equalIgnoringCase extends strings.EqualFold to the dotted and dotless i, which some backends
// convert to ASCII although Unicode simple case folding does not.
func equalIgnoringCase(actual, expected string) bool {
	return strings.EqualFold(actual, expected) ||
		len(actual) > len(expected) && len(actual) <= 2*len(expected) &&
			strings.EqualFold(strings.ToLower(strings.ToUpper(actual)), expected)
}

// appendRoutes appends the route that one combination of method, host and path matches, or
// unmatched if there is none. Servers send an unknown host to a default virtual host, so an unknown
// host also matches the first route of every configured host. matchIndex is the index of the last
// pattern that matched, or len(r.patterns) if unmatched was appended.
func (r *router) appendRoutes(
	routes []*Route, unmatched *Route, method, host, path string, mode matchMode,
) (_ []*Route, matchIndex int) {
	isKnownHost := r.hosts[host]
	var visitedHosts map[string]bool
	for i := range r.patterns {
		p := &r.patterns[i]
		match := p.route.Match
		if !p.matchesMethodAndHost(method, host, isKnownHost) || !p.matchesPath(path, mode) {
			continue
		}
		if match.Host == "" || isKnownHost {
			return appendUnique(routes, p.route), i
		}
		if visitedHosts == nil {
			visitedHosts = map[string]bool{}
		}
		if !visitedHosts[match.Host] {
			visitedHosts[match.Host] = true
			routes = appendUnique(routes, p.route)
		}
	}
	return appendUnique(routes, unmatched), len(r.patterns)
}

func appendUnique[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func trimTrailingSlash(path string) string { return strings.TrimSuffix(path, "/") }
