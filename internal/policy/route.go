package policy

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// DefaultTenant is the tenant of anonymous callers if the policy specifies none.
const DefaultTenant = "default"

// Route is a named class of requests whose cost the server computes.
type Route struct {
	Name string
	// Match is nil for a route that can only be selected by name, through /v1/consume.
	Match *Match
	// Tenant is charged for anonymous callers.
	Tenant          string
	RequireIdentity bool
	// CostUnits is the fixed cost or, with a CostRule, the rule's default.
	CostUnits int64
	CostRule  *CostRule
	// HasLimits is true if any limit lists this route in `routes`.
	HasLimits bool
	// SuspectWithoutSignals makes a missing signal satisfy every rule condition on that signal. If
	// it is false, rules that need a missing signal are skipped.
	SuspectWithoutSignals bool
	// IsAlias is true on a route that FindReachableRoutes returns because the request's path is an
	// alias of it. The request may be for an unrelated endpoint, so its body need not be valid.
	IsAlias bool
}

// Match selects the HTTP requests of a route.
type Match struct {
	// Host is lowercase and Method is uppercase. An empty value matches all.
	Host, Method string
	// Path may contain * for one segment or, at the end, for any number of segments. See
	// splitPathPattern.
	Path string
}

// Route returns the route with the given name, or nil.
func (p *Policy) Route(name string) *Route { return p.routesByName[name] }

var (
	hostPattern   = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	methodPattern = regexp.MustCompile(`^[A-Za-z-]{1,32}$`)
	pathPattern   = regexp.MustCompile(`^(/(\*|[^/*%?#;\\{}\s]+))*/?$`)
)

func readUnmatched(section value) Route {
	fields := section.readFields("tenant", "cost", "require_identity", "missing_signals")
	return Route{
		Tenant:          fields.get("tenant").readStringOr(DefaultTenant, value.readIdentifier),
		RequireIdentity: fields.get("require_identity").readBool(),
		CostUnits:       fields.get("cost").readUnitsOr(1),

		SuspectWithoutSignals: readMissingSignalsMode(fields),
	}
}

func (p *Policy) readRoutes(items []value) {
	usedNames := map[string]bool{}
	// Parse rejects matches with equal text, as level 1 does. Validate also rejects equivalent
	// patterns.
	foldedMatches, canonicalMatches := map[Match]string{}, map[Match]string{}
	p.Routes = make([]Route, len(items))
	p.routesByName = make(map[string]*Route, len(items))
	for i, item := range items {
		fields := item.readFields("name", "match", "tenant", "cost", "require_identity", "missing_signals")
		route := &p.Routes[i]
		route.Name = fields.get("name").readUniqueName(usedNames)
		route.Tenant = fields.get("tenant").readStringOr(p.Unmatched.Tenant, value.readIdentifier)
		route.RequireIdentity = fields.get("require_identity").readBool()
		route.SuspectWithoutSignals = readMissingSignalsMode(fields)
		route.CostUnits, route.CostRule = readCost(fields.get("cost"))
		p.routesByName[route.Name] = route
		if match := fields.get("match"); match.isPresent() {
			route.Match = readMatch(match)
			folded := *route.Match
			folded.Path = strings.ToLower(trimTrailingSlash(folded.Path))
			if other, ok := foldedMatches[folded]; ok {
				match.reportErrorf("matches the same requests as route %q", other)
			}
			foldedMatches[folded] = route.Name
			canonical := newPattern(route).getCanonicalMatch()
			if other, ok := canonicalMatches[canonical]; ok {
				match.reportValidationError(fmt.Errorf("matches the same requests as route %q", other))
			}
			canonicalMatches[canonical] = route.Name
		}
	}
	p.router = newRouter(p.Routes)
}

func readMissingSignalsMode(route mapping) (suspect bool) {
	return route.get("missing_signals").readEnum("base", "suspect") == 1
}

func readMatch(section value) *Match {
	fields := section.readFields("host", "method", "path")
	return &Match{
		Host:   fields.get("host").readStringOr("", value.readHost),
		Method: fields.get("method").readStringOr("", value.readMethod),
		Path:   fields.get("path").readStringOr("/*", value.readPathPattern),
	}
}

func (v value) readHost() string {
	host := strings.TrimSuffix(strings.ToLower(v.readIdentifier()), ".")
	if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return address.String()
	}
	if !hostPattern.MatchString(host) {
		v.reportTypeError("a host name in ASCII or an IP address, with no scheme, port, wildcard or placeholder " +
			"(add a route for each host, or omit host to match all)")
	}
	return host
}

func (v value) readMethod() string {
	method := v.readString()
	if !methodPattern.MatchString(method) {
		v.reportTypeError("one HTTP method, such as POST (omit it to match all)")
	}
	return strings.ToUpper(method)
}

func (v value) readPathPattern() string {
	path := v.readIdentifier()
	const expected = "a normalized path such as /v1/chat/completions, " +
		"where * matches one segment or, at the end, all remaining segments"
	var placeholderErr error
	suggestion := trimTrailingSlash(suggestPathPattern(path))
	if hasUnsupportedPlaceholder(path) && isValidPathPattern(suggestion) {
		placeholderErr = fmt.Errorf("%q has an unsupported placeholder or regular expression; "+
			"write %s (the value must be %s)", path, suggestion, expected)
	}
	switch {
	case isValidPathPattern(path):
		v.reportValidationError(placeholderErr)
	case placeholderErr != nil:
		v.reportError(placeholderErr)
	case isValidPathPattern(removeBracePlaceholders(path)):
		v.requireLevel(2, "a {name} placeholder in a path")
	default:
		v.reportTypeError(expected)
	}
	return path
}

// isValidPathPattern reports whether level 1 accepts path.
func isValidPathPattern(path string) bool {
	segments := strings.Split(path, "/")
	return pathPattern.MatchString(path) && !strings.HasSuffix(path, "*/") &&
		!slices.Contains(segments, ".") && !slices.Contains(segments, "..")
}
