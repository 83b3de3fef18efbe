package policy

import (
	"cmp"
	"fmt"
)

// Size limits of a policy.
const (
	MaxTiers = 64
	// MaxLimits is the maximum number of limits in one list, such as a tier's.
	MaxLimits = 32
	MaxRoutes = 1000

	maxModels       = 1000
	maxVersion      = 1<<53 - 1
	maxTableEntries = 1_000_000_000

	secondMs = 1000
	minuteMs = 60 * secondMs
	hourMs   = 60 * minuteMs
	dayMs    = 24 * hourMs
)

// Parse parses a policy in YAML or JSON and checks that it is consistent. Errors include the line
// number and the key path.
func Parse(text []byte) (*Policy, error) { return parseDocument(text, readPolicy) }

// parseDocument parses raw as one YAML document and converts its root value with read.
func parseDocument[T any](raw []byte, read func(value) *T) (*T, error) {
	text, err := normalizeText(raw)
	if err != nil {
		return nil, err
	}
	// A pasted character is the likely cause of any other error, so it is reported first.
	characterErr := checkPastedCharacters(text)
	doc := &document{level: LevelRequirement{MinLevel: 1}, validationErr: characterErr}
	if len(raw) > level1MaxTextBytes {
		value{doc: doc}.requireLevel(2, fmt.Sprintf("a policy of more than %d bytes", level1MaxTextBytes))
	}
	body, err := doc.parseYAML(text)
	if err != nil {
		return nil, cmp.Or(characterErr, checkNonYAMLLines(text), err)
	}
	doc.aliases = bindAliases(body)
	result := read(value{doc: doc}.resolveChild(body, body.GetToken(), ""))
	if doc.err != nil {
		return nil, cmp.Or(characterErr, doc.err)
	}
	return result, nil
}

func readPolicy(root value) *Policy {
	fields := root.readFields("version", "idempotency_window", "reservation_window", "tables", "tiers", "anonymous",
		"customers", "routes", "unmatched", "exempt_preflights", "gateways", "identity", "rules", "restrictions")
	tables := fields.get("tables").readFields("requests", "buckets", "log_entries", "reservations", "entitlements",
		"rule_counters")
	readTableSize := func(table string, defaultValue int64) int {
		return int(tables.get(table).readIntOr(defaultValue, 1, maxTableEntries))
	}
	p := &Policy{
		Version:             fields.get("version").readInt(1, maxVersion),
		IdempotencyWindowMs: fields.get("idempotency_window").readDurationMsOr(minuteMs, secondMs, dayMs),
		ReservationWindowMs: fields.get("reservation_window").readDurationMsOr(10*minuteMs, secondMs, dayMs),
		Tables: Tables{
			Requests:     readTableSize("requests", 10_000_000),
			Buckets:      readTableSize("buckets", 10_000_000),
			LogEntries:   readTableSize("log_entries", 50_000_000),
			Reservations: readTableSize("reservations", 2_000_000),
			Entitlements: readTableSize("entitlements", 5_000_000),
			RuleCounters: readTableSize("rule_counters", 2_000_000),
		},
		Unmatched:        readUnmatched(fields.get("unmatched")),
		ExemptPreflights: fields.get("exempt_preflights").readBool(),
		Gateways:         readGateways(fields.get("gateways")),
		Providers:        readProviders(fields.get("identity")),
	}
	routes := fields.get("routes").readList(0, MaxRoutes)
	p.readRoutes(routes)
	limits := limitReader{policy: p, firstLimitByName: map[string]Limit{}}
	p.Tiers = limits.readTiers(fields.get("tiers"))
	if root.doc.err != nil {
		return nil
	}
	p.Anonymous = limits.readAnonymous(fields.get("anonymous"))
	p.Customers = limits.readCustomers(fields.get("customers"))
	p.router.initAliasRoutes()
	p.readRules(fields.get("rules"), fields.get("restrictions"))
	for i, route := range routes {
		route.reportError(p.checkCostFits(1, p.Routes[i].Name, p.Routes[i].CostUnits))
		p.validateCost(route, &p.Routes[i])
	}
	fields.get("unmatched").reportError(p.checkCostFits(1, "", p.Unmatched.CostUnits))
	p.validateCost(fields.get("unmatched"), &p.Unmatched)
	p.LevelRequirement, p.validationErr = root.doc.level, root.doc.validationErr
	return p
}

// CheckSuccessor returns an error if next may not replace current. current is nil before the first
// policy is applied.
func CheckSuccessor(current, next *Policy) error {
	if current == nil {
		return nil
	}
	if next.Version <= current.Version {
		return fmt.Errorf("version %d is not newer than version %d, which is active: increase `version`",
			next.Version, current.Version)
	}
	scopes := map[string]Scope{}
	for limit := range current.Limits() {
		scopes[limit.Name] = limit.Per
	}
	for limit := range next.Limits() {
		if previousScope, ok := scopes[limit.Name]; ok && previousScope != limit.Per {
			return fmt.Errorf("limit %q is per %s in version %d and cannot become per %s, "+
				"because bucket state is keyed by the limit's name: give the new limit another name",
				limit.Name, previousScope, current.Version, limit.Per)
		}
	}
	return nil
}
