package policy

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Request is an end client's HTTP request, as reported by a gateway.
type Request struct {
	Method string
	Host   string
	// URI is the request target as it was sent, not decoded, with any query.
	URI    string
	Header http.Header
}

const (
	maxPathBytes = 8 << 10
	maxHostBytes = 1 << 10
	// maxVariants is the maximum number of combinations of method, host and path that are matched.
	maxVariants = 64
	// maxVariantBytes limits the number of combinations multiplied by the path length.
	maxVariantBytes = 32 << 10

	// bodyLengthHeader carries the end client's Content-Length and Transfer-Encoding when a gateway
	// does not forward the body.
	bodyLengthHeader = "Quorumgate-Body"
)

var methodOverrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// FindReachableRoutes returns every route that a backend could map request to, given that backends
// normalize methods, hosts and paths differently. The result has at least one route, and exactly
// one for a typical request. It contains &p.Unmatched if some interpretation matches no route. A
// request that is incomplete or exceeds maxVariants is treated as matching every route.
func (p *Policy) FindReachableRoutes(request Request) []*Route {
	methods := listMethodVariants(request)
	hosts, path := splitTarget(request)
	if request.Method == "" || request.URI == "" || len(path) > maxPathBytes || len(request.Host) > maxHostBytes {
		return p.listMatchableRoutes()
	}
	paths, modes := []string{path}, matchModes
	maxCount := min(maxVariants, maxVariantBytes/len(path))
	if !isCanonicalPath(path) {
		paths = listPathVariants(path, maxCount)
	} else if p.router.isCanonical {
		modes = matchModes[:1]
	}
	if len(methods)*len(hosts)*len(paths) > maxCount {
		return p.listMatchableRoutes()
	}
	var routes []*Route
	aliases := make([]*pattern, 0, 4)
	for _, method := range methods {
		for _, host := range hosts {
			for _, path := range paths {
				for _, mode := range modes {
					var matchIndex int
					routes, matchIndex = p.router.appendRoutes(routes, &p.Unmatched, method, host, path, mode)
					if alias := p.router.findAlias(matchIndex, method, host, path); alias != nil {
						aliases = appendUnique(aliases, alias)
					}
				}
			}
		}
	}
	for _, alias := range aliases {
		routes = p.addAliasRoute(routes, alias)
	}
	return routes
}

func (p *Policy) listMatchableRoutes() []*Route {
	var routes []*Route
	for _, pattern := range p.router.patterns {
		routes = append(routes, pattern.route)
	}
	return append(routes, &p.Unmatched)
}

// HaveDifferentLimits reports whether two of routes have different route-specific limits. If so,
// charging the request to either route would bypass a limit of the other.
func (p *Policy) HaveDifferentLimits(routes []*Route) bool {
	var limited []string
	for _, route := range routes {
		if route.HasLimits {
			limited = append(limited, route.Name)
		}
	}
	if len(limited) < 2 {
		return false
	}
	for limit := range p.Limits() {
		onFirst := slices.Contains(limit.Routes, limited[0])
		differsFromFirst := func(name string) bool { return slices.Contains(limit.Routes, name) != onFirst }
		if slices.ContainsFunc(limited[1:], differsFromFirst) {
			return true
		}
	}
	return false
}

// IsExemptPreflight reports whether request is a CORS preflight that the policy exempts from
// limits. Browsers send preflights without credentials or a body, so a request with either is not
// exempt.
func (p *Policy) IsExemptPreflight(request Request) bool {
	hasHeader := func(name string) bool { return len(request.Header[name]) > 0 }
	indicatesBody := func(length string) bool { return length != "" && length != "0" }
	return p.ExemptPreflights && request.Method == http.MethodOptions &&
		hasHeader("Origin") && hasHeader("Access-Control-Request-Method") &&
		!slices.ContainsFunc(request.Header["Content-Length"], indicatesBody) &&
		!slices.ContainsFunc(request.Header[bodyLengthHeader], indicatesBody) &&
		!slices.ContainsFunc(APIKeyHeaders[:], hasHeader) && !hasHeader("Cookie") && !hasHeader("Transfer-Encoding") &&
		!slices.ContainsFunc(methodOverrideHeaders, hasHeader) &&
		!slices.ContainsFunc(p.Providers, func(provider Provider) bool { return hasHeader(provider.Header) })
}

// listMethodVariants returns the request's method and those in its override headers. HEAD implies
// GET.
func listMethodVariants(request Request) []string {
	methods := []string{strings.ToUpper(request.Method)}
	for _, name := range methodOverrideHeaders {
		for _, list := range request.Header[name] {
			for method := range strings.SplitSeq(list, ",") {
				if len(methods) <= maxVariants {
					methods = appendUnique(methods, strings.ToUpper(strings.TrimSpace(method)))
				}
			}
		}
	}
	if slices.Contains(methods, http.MethodHead) {
		methods = appendUnique(methods, http.MethodGet)
	}
	return methods
}

// splitTarget returns the hosts in the request's Host header and target, and its undecoded path.
func splitTarget(request Request) (hosts []string, path string) {
	for host := range strings.SplitSeq(request.Host, ",") {
		if len(hosts) <= maxVariants {
			hosts = appendUnique(hosts, canonicalizeHost(host))
		}
	}
	path, _, _ = strings.Cut(request.URI, "?")
	if strings.HasPrefix(path, "/") {
		return hosts, path
	}
	if _, rest, absolute := strings.Cut(path, "://"); absolute {
		var host string
		host, path, _ = strings.Cut(rest, "/")
		hosts = appendUnique(hosts, canonicalizeHost(host))
	}
	return hosts, "/" + path
}

func canonicalizeHost(authority string) string {
	authority = strings.TrimSpace(authority[strings.LastIndexByte(authority, '@')+1:])
	host := strings.TrimRight(strings.ToLower((&url.URL{Host: authority}).Hostname()), ".")
	if strings.Contains(host, ":") {
		if address, err := netip.ParseAddr(host); err == nil {
			return address.String()
		}
	}
	return host
}
