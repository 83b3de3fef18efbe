package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

// Size limits of rules.
const (
	// MaxRules is the maximum number of rules in a policy, and MaxRestrictions of restrictions
	// (temporary rules).
	MaxRules        = 128
	MaxRestrictions = 256
	// MaxRuleBytes is the maximum size of a restriction's text.
	MaxRuleBytes = 32 << 10
)

// Action selects how a rule handles requests that exceed its limit.
type Action uint8

// The actions.
const (
	Throttle Action = iota
	Observe
	// Block is Throttle, and also denies every request with the same counter key for Rule.HoldMs.
	Block
)

var actionNames = []string{"throttle", "observe", "block"}

func (a Action) String() string { return actionNames[a] }

// Rule is an additional limit on the requests that satisfy its conditions. It is immutable after
// parsing and BindZones.
type Rule struct {
	// LevelRequirement and ZoneTables are set on a restriction, and zero on a rule of a policy.
	LevelRequirement
	ZoneTables ZoneTables
	// Limit.Name is the rule's name, and Limit.Per is PerRule.
	Limit
	Match   Conditions
	Except  []Exception
	CountBy []Characteristic
	Action  Action
	// HoldMs is how long the action Block denies a key after the key exceeds the limit.
	HoldMs int64
	// CountsFailedAuthentications restricts CountsRequests to requests whose credentials fail
	// verification. Once the counter is exhausted, every matching request is denied.
	CountsFailedAuthentications bool
	// Backend is the name of the backend whose reports drive Feedback. It is empty for a rule
	// without feedback.
	Backend  string
	Feedback feedback.Controller
}

// Conditions selects the requests that satisfy all of its fields. A zero field matches every
// request.
type Conditions struct {
	Routes, Models, Tenants, Principals, Tiers []string
	Anonymous                                  *bool
	CostAtLeast                                int64
	TimeOfDay                                  *TimeOfDay

	IPs                   []netip.Prefix
	ASNs                  []uint32
	JA3s, JA4s, Countries []string
	// UserAgents holds lowercase substrings to search for in the User-Agent header.
	UserAgents    []string
	BotScoreBelow int
	VerifiedBot   *bool
}

// TimeOfDay is the daily interval [FromMinute, ToMinute) in the time zone Zone. It may wrap around
// midnight.
type TimeOfDay struct {
	FromMinute, ToMinute int
	Zone                 string
	// Table is set by BindZones. It is nil for UTC, and for a rule that was applied at level 1.
	Table *bucket.Zone
}

// Exception exempts one principal from a rule, or all principals of Tenant if Principal is empty.
type Exception struct{ Tenant, Principal string }

// CharacteristicKind identifies a request property that `count_by` can list.
type CharacteristicKind uint8

// The kinds of Characteristic.
const (
	ByTenant CharacteristicKind = iota
	ByPrincipal
	ByAPIKey
	BySession
	ByModel
	ByIP
	ByIPPrefix
	ByASN
	ByCountry
	ByJA3
	ByJA4
	ByAttribute
)

var (
	characteristicNames = []string{
		"tenant", "principal", "api_key", "session", "model", "ip", "ip_prefix", "asn", "country", "ja3", "ja4",
		"attribute.NAME",
	}
	characteristicSignals = [ByAttribute + 1]SignalSet{
		ByIP:       SignalIP,
		ByIPPrefix: SignalIP,
		ByASN:      SignalASN,
		ByCountry:  SignalCountry,
		ByJA3:      SignalJA3,
		ByJA4:      SignalJA4,
	}
)

// Characteristic is one component of a rule's counter key.
type Characteristic struct {
	Kind CharacteristicKind
	// Attribute is set for ByAttribute. IPv4Bits and IPv6Bits are the prefix lengths for ByIP and
	// ByIPPrefix.
	Attribute          string
	IPv4Bits, IPv6Bits int
}

// Signals returns the signals that the conditions test.
func (c *Conditions) Signals() (signals SignalSet) {
	for i, used := range [...]bool{
		c.IPs != nil, c.ASNs != nil, c.JA3s != nil, c.JA4s != nil, c.Countries != nil, c.UserAgents != nil,
		c.BotScoreBelow != 0, c.VerifiedBot != nil,
	} {
		if used {
			signals |= 1 << i
		}
	}
	return signals
}

// Signals returns the signals that the rule matches on or counts by.
func (r *Rule) Signals() SignalSet {
	signals := r.Match.Signals()
	for _, c := range r.CountBy {
		signals |= characteristicSignals[c.Kind]
	}
	return signals
}

// Warnings returns a message for each condition of the rule that is likely to match legitimate
// traffic.
func (r *Rule) Warnings() []string {
	signals := r.Match.Signals() &^ SignalVerifiedBot
	isSharedSignal := signals == SignalASN || signals != 0 && signals&^(SignalJA3|SignalJA4) == 0
	if !isSharedSignal || r.Match.Tenants != nil || r.Match.Principals != nil {
		return nil
	}
	return []string{
		fmt.Sprintf("rule %q selects by %s alone, which unrelated customers share: "+
			"add another signal, such as bot_score_below", r.Name, strings.Join(signals.Names(), " and ")),
	}
}

// CheckRestriction returns an error if r cannot be added as a restriction while p is the active
// policy.
func (p *Policy) CheckRestriction(r *Rule) error {
	switch {
	case r.Backend != "":
		return errors.New("a rule with feedback belongs in the policy, and cannot be a restriction")
	case p.HasLimitOrRule(r.Name):
		return fmt.Errorf("%q is the name of a limit or rule of the policy; choose another", r.Name)
	case max(r.FullRefillMs(), r.HoldMs) > p.MaxRestrictionMs:
		// A restriction's counters and holds occupy table entries until they expire, even after it
		// is removed.
		return fmt.Errorf("a restriction's hold, window or time to refill its capacity may be at most %s "+
			"(restrictions.max_duration): shorten it, or put the rule in the policy",
			formatDuration(p.MaxRestrictionMs))
	}
	return p.checkReferences(r)
}

// HasLimitOrRule reports whether the policy has a limit or a rule with the given name.
func (p *Policy) HasLimitOrRule(name string) bool {
	for limit := range p.Limits() {
		if limit.Name == name {
			return true
		}
	}
	return slices.ContainsFunc(p.Rules, func(r *Rule) bool { return r.Name == name })
}

func (p *Policy) checkReferences(r *Rule) error {
	for _, name := range r.Match.Routes {
		if p.Route(name) == nil {
			return fmt.Errorf("the policy has no route named %q", name)
		}
	}
	for _, name := range r.Match.Tiers {
		if !slices.ContainsFunc(p.Tiers, func(t Tier) bool { return t.Name == name }) {
			return fmt.Errorf("the policy has no tier named %q", name)
		}
	}
	return nil
}
