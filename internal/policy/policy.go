package policy

import (
	"iter"
	"slices"

	"github.com/quorumgate/quorumgate/bucket"
)

// BaseLimit is the name of the limit that applies to every caller on every route.
const BaseLimit = "base"

// Policy is a parsed and validated policy with defaults applied. It is immutable after Parse and
// BindZones return.
type Policy struct {
	LevelRequirement
	Version             int64
	IdempotencyWindowMs int64
	// ReservationWindowMs is how long a reservation can be settled.
	ReservationWindowMs int64
	Tables              Tables
	// Tiers is sorted from least to most privileged.
	Tiers []Tier
	// Anonymous holds the limits that a tenant's anonymous callers share: those under `anonymous:`,
	// or by default those of the first tier. None of them is PerTenant.
	Anonymous []Limit
	Customers []Customer
	Routes    []Route
	// Unmatched is the route of requests that match no entry of Routes. Its Name is empty.
	Unmatched        Route
	ExemptPreflights bool
	Gateways         []Gateway
	// Providers are tried in order.
	Providers []Provider
	Rules     []*Rule
	// MaxRestrictionMs is the maximum duration of a restriction (a temporary rule).
	MaxRestrictionMs int64
	// ZoneTables is the argument of BindZones.
	ZoneTables ZoneTables

	routesByName map[string]*Route
	router       router
	// validationErr is the first error in the text that only Validate reports.
	validationErr error
}

// Limits iterates over the limits of every tier, then of anonymous callers, then of customers. The
// same limit name can occur more than once.
func (p *Policy) Limits() iter.Seq[*Limit] {
	var lists [][]Limit
	for _, tier := range p.Tiers {
		lists = append(lists, tier.Limits)
	}
	lists = append(lists, p.Anonymous)
	for _, customer := range p.Customers {
		lists = append(lists, customer.Limits)
	}
	return func(yield func(*Limit) bool) {
		for _, limits := range lists {
			for i := range limits {
				if !yield(&limits[i]) {
					return
				}
			}
		}
	}
}

// Tables holds the maximum number of entries in each replicated table.
type Tables struct {
	Requests int
	Buckets  int
	// LogEntries is the total for all sliding logs.
	LogEntries   int
	Reservations int
	Entitlements int
	// RuleCounters is the total for all rules. Rule counters do not count toward Buckets.
	RuleCounters int
}

// Tier is a named set of limits.
type Tier struct {
	Name   string
	Limits []Limit
}

// Counts selects what a limit charges for a request: its cost, or one unit.
type Counts uint8

// The values of Counts.
const (
	CountsCost Counts = iota
	CountsRequests
)

var countsNames = []string{"cost", "requests"}

func (c Counts) String() string { return countsNames[c] }

// Scope selects which callers share one bucket of a limit.
type Scope uint8

// The scopes of a limit.
const (
	PerPrincipal Scope = iota
	PerTenant
	PerAPIKey
	PerSession
	// PerRule is the scope of a rule's counter, and PerHold the scope of its block period (the key
	// `hold`). Both are internal: the key `per` accepts neither.
	PerRule
	PerHold
)

var scopeNames = []string{"principal", "tenant", "api_key", "session"}

func (s Scope) String() string {
	if s.IsRuleScope() {
		return "rule"
	}
	return scopeNames[s]
}

// IsRuleScope reports whether s is PerRule or PerHold.
func (s Scope) IsRuleScope() bool { return s >= PerRule }

// Limit is a named rate limit. Bucket state is keyed by Name, so it survives changes of tier and
// policy.
type Limit struct {
	Name   string
	Counts Counts
	Per    Scope
	// Routes and Models filter the requests that the limit applies to. An empty list matches all.
	Routes []string
	Models []string
	// Observe makes the limit count and report requests without denying any.
	Observe bool
	// ZoneName is the zone of a fixed window, or empty for UTC. BindZones sets its Zone.
	ZoneName string
	bucket.Limit
}

// Applies reports whether the limit counts a request for this route and model. An
// empty model is unknown and could be any, so it matches every list of Models.
func (l *Limit) Applies(route, model string) bool {
	return (len(l.Routes) == 0 || slices.Contains(l.Routes, route)) &&
		(len(l.Models) == 0 || model == "" || slices.Contains(l.Models, model))
}

// AppliesAtLevel is Applies at a cluster level. At level 1, an unknown model matches no list of Models.
func (l *Limit) AppliesAtLevel(level uint64, route, model string) bool {
	return l.Applies(route, model) && (len(l.Models) == 0 || model != "" || level >= 2)
}

// Signed is a policy whose signature has been verified.
type Signed struct {
	*Policy
	// Envelope is the DSSE envelope, and Text the payload that it signs.
	Envelope []byte
	Text     []byte
	// SHA256 is the digest of Text.
	SHA256 [32]byte
}
