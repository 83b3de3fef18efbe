package policy

import (
	"fmt"
	"strings"
)

// These functions print what the state machine reads of a policy, field by field, so that the golden corpus
// depends neither on Go identifiers nor on fields that a later level adds.

func describeGoldenPolicy(p *Policy) string {
	var text strings.Builder
	tables := p.Tables
	fmt.Fprintln(&text, "version", p.Version, "windows", p.IdempotencyWindowMs, p.ReservationWindowMs,
		"max_duration", p.MaxRestrictionMs, "tables", tables.Requests, tables.Buckets, tables.LogEntries,
		tables.Reservations, tables.Entitlements, tables.RuleCounters)
	writeLimits := func(owner string, limits []Limit) {
		for i := range limits {
			fmt.Fprintln(&text, owner, describeGoldenLimit(&limits[i]))
		}
	}
	for _, tier := range p.Tiers {
		writeLimits("tier "+tier.Name, tier.Limits)
	}
	writeLimits("anonymous", p.Anonymous)
	for _, customer := range p.Customers {
		writeLimits(fmt.Sprintf("customer %q %q", customer.TenantID, customer.PrincipalID), customer.Limits)
	}
	for i := range p.Routes {
		fmt.Fprintln(&text, "route", p.Routes[i].Name, p.Routes[i].CostUnits)
	}
	for _, rule := range p.Rules {
		fmt.Fprintln(&text, describeGoldenRule(rule))
	}
	return text.String()
}

func describeGoldenLimit(l *Limit) string {
	return fmt.Sprintf("%s counts=%d per=%d routes=%q models=%q observe=%t algorithm=%d capacity=%d refill=%d/%d "+
		"window=%d monthly=%t", l.Name, l.Counts, l.Per, l.Routes, l.Models, l.Observe, l.Algorithm, l.CapacityUnits,
		l.Refill.Units, l.Refill.PeriodMs, l.WindowMs, l.Monthly)
}

func describeGoldenRule(r *Rule) string {
	var text strings.Builder
	fmt.Fprintf(&text, "rule %s action=%d hold=%d", describeGoldenLimit(&r.Limit), r.Action, r.HoldMs)
	m := &r.Match
	fmt.Fprintf(&text, " match=%q %d %v %d %d", [][]string{
		m.Routes, m.Models, m.Tenants, m.Principals, m.Tiers, m.JA3s, m.JA4s, m.Countries, m.UserAgents,
	}, m.CostAtLeast, m.IPs, m.ASNs, m.BotScoreBelow)
	if m.Anonymous != nil {
		fmt.Fprintf(&text, " anonymous=%t", *m.Anonymous)
	}
	if m.VerifiedBot != nil {
		fmt.Fprintf(&text, " verified_bot=%t", *m.VerifiedBot)
	}
	if m.TimeOfDay != nil {
		fmt.Fprintf(&text, " time_of_day=%d,%d,%s", m.TimeOfDay.FromMinute, m.TimeOfDay.ToMinute, m.TimeOfDay.Zone)
	}
	for _, exception := range r.Except {
		fmt.Fprintf(&text, " except=%q,%q", exception.Tenant, exception.Principal)
	}
	for _, by := range r.CountBy {
		fmt.Fprintf(&text, " count_by=%d,%q,%d,%d", by.Kind, by.Attribute, by.IPv4Bits, by.IPv6Bits)
	}
	if controller := &r.Feedback; r.Backend != "" {
		fmt.Fprintf(&text, " feedback=%s,%d,%d,%d,%d", r.Backend, controller.Bands, controller.Floor,
			controller.IntervalMs, controller.RelaxAfterMs)
	}
	return text.String()
}
