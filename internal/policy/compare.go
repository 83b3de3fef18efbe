package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Change is one semantic difference between two policies. From is empty for an addition, and To for
// a removal.
type Change struct {
	Path string `json:"path"`
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
}

// Compare returns the modifications and additions, followed by the removals. It ignores comments,
// formatting and explicitly written defaults. A nil policy is treated as empty.
func Compare(from, to *Policy) []Change {
	before, after := describePolicy(from), describePolicy(to)
	changes := []Change{}
	for _, path := range after.paths {
		if before.textByPath[path] != after.textByPath[path] {
			changes = append(changes, Change{path, before.textByPath[path], after.textByPath[path]})
		}
	}
	for _, path := range before.paths {
		if after.textByPath[path] == "" {
			changes = append(changes, Change{Path: path, From: before.textByPath[path]})
		}
	}
	return changes
}

// description holds a one-line text for each key path of a policy. paths preserves their order.
type description struct {
	paths      []string
	textByPath map[string]string
}

// add records the non-empty parts under path. It records nothing if all are empty.
func (d *description) add(path string, parts ...string) {
	if text := joinNonEmpty(parts); text != "" {
		d.paths = append(d.paths, path)
		d.textByPath[path] = text
	}
}

func describePolicy(p *Policy) *description {
	d := &description{textByPath: map[string]string{}}
	if p == nil {
		return d
	}
	d.add("version", strconv.FormatInt(p.Version, 10))
	d.add("idempotency_window", formatDuration(p.IdempotencyWindowMs))
	d.add("reservation_window", formatDuration(p.ReservationWindowMs))
	d.add(
		"tables",
		fmt.Sprintf("requests %d, buckets %d, log_entries %d, reservations %d, entitlements %d, rule_counters %d",
			p.Tables.Requests, p.Tables.Buckets, p.Tables.LogEntries, p.Tables.Reservations, p.Tables.Entitlements,
			p.Tables.RuleCounters),
	)
	d.add("exempt_preflights", strconv.FormatBool(p.ExemptPreflights))
	var tiers, providers []string
	for _, tier := range p.Tiers {
		tiers = append(tiers, tier.Name)
		d.addLimits("tiers["+tier.Name+"]", tier.Limits)
	}
	d.add("tiers", tiers...)
	d.addLimits("anonymous", p.Anonymous)
	for _, customer := range p.Customers {
		d.addLimits("customers["+customer.formatID()+"]", customer.Limits)
	}
	for i := range p.Routes {
		d.addRoute("routes["+p.Routes[i].Name+"]", &p.Routes[i])
	}
	d.addRoute("unmatched", &p.Unmatched)
	for _, rule := range p.Rules {
		d.add("rules["+rule.Name+"]", rule.Summary())
	}
	d.add("restrictions.max_duration", formatDuration(p.MaxRestrictionMs))
	for _, gateway := range p.Gateways {
		d.addGateway("gateways["+gateway.Name+"]", gateway)
	}
	for _, provider := range p.Providers {
		providers = append(providers, provider.Name)
		d.addProvider("identity["+provider.Name+"]", provider)
	}
	d.add("identity", providers...)
	return d
}

func (d *description) addLimits(path string, limits []Limit) {
	for _, l := range limits {
		var observed string
		if l.Observe {
			observed = "observed"
		}
		d.add(path+".limits["+l.Name+"]", l.formatAlgorithmSettings(), fmt.Sprintf("%s per %s", l.Counts, l.Per),
			formatQuotedList("routes", l.Routes...), formatQuotedList("models", l.Models...), observed)
	}
}

func (d *description) addRoute(path string, r *Route) {
	d.add(path, formatQuotedList("tenant", r.Tenant), fmt.Sprint("require_identity ", r.RequireIdentity))
	if r.SuspectWithoutSignals {
		d.add(path+".missing_signals", "suspect")
	}
	if m := r.Match; m != nil {
		d.add(path+".match", formatQuotedList("host", m.Host), formatQuotedList("method", m.Method),
			formatQuotedList("path", m.Path))
	}
	rule := r.CostRule
	if rule == nil {
		d.add(path+".cost", strconv.FormatInt(r.CostUnits, 10))
		return
	}
	d.add(
		path+".cost",
		fmt.Sprintf("api %s, default %d, bytes_per_token %d, input_weight %s, output_weight %s, per_tool %d",
			rule.API, r.CostUnits, rule.BytesPerToken, rule.InputWeight, rule.OutputWeight, rule.PerToolUnits),
	)
	for _, model := range slices.Sorted(maps.Keys(rule.Models)) {
		d.add(path+".cost.models["+model+"]", rule.Models[model].String())
	}
}

func (d *description) addGateway(path string, g Gateway) {
	d.add(path, formatQuotedList("request_id_header", g.RequestIDHeader),
		formatQuotedList("client_address_header", g.ClientAddressHeader), fmt.Sprint("denial_status ", g.DenialStatus))
	d.add(path+".signals", g.Signals.formatSummary())
	if id := g.Identity; id != nil {
		d.add(path+".identity", formatQuotedList("tenant", id.Tenant),
			formatQuotedList("tenant_header", id.TenantHeader),
			formatQuotedList("principal_header", id.PrincipalHeader),
			formatQuotedList("session_header", id.SessionHeader))
	}
}

func (d *description) addProvider(path string, p Provider) {
	d.add(path, formatQuotedList("header", p.Header), formatQuotedList("cookie", p.Cookie),
		p.Tenant.formatSource("tenant"), p.Principal.formatSource("principal"), p.Session.formatSource("session"))
	if j := p.JWT; j != nil {
		d.add(path+".jwt", formatQuotedList("issuer", j.Issuer), formatQuotedList("audience", j.Audiences...),
			formatQuotedList("audience_claim", j.AudienceClaim),
			formatQuotedList("algorithms", j.Algorithms...), formatQuotedList("jwks_url", j.JWKSURL))
	}
	if i := p.Introspection; i != nil {
		d.add(path+".introspection", formatQuotedList("url", i.URL), formatQuotedList("client_id", i.ClientID),
			formatQuotedList("client_secret_env", i.ClientSecretEnv), formatQuotedList("token_prefix", i.TokenPrefix),
			formatQuotedList("audience_claim", i.AudienceClaim),
			formatQuotedList("audience", i.Audiences...), "cache_for "+formatDuration(i.CacheMs))
	}
}

func (b Binding) formatSource(label string) string {
	if len(b.Claim) > 0 {
		return fmt.Sprintf("%s from claim %q", label, b.Claim)
	}
	return formatQuotedList(label, b.Constant)
}

func joinNonEmpty(parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// formatQuotedList returns label followed by the sorted and quoted texts, or "" if there are none.
func formatQuotedList(label string, texts ...string) string {
	if len(texts) == 0 || texts[0] == "" {
		return ""
	}
	for _, text := range slices.Sorted(slices.Values(texts)) {
		label += " " + strconv.Quote(text)
	}
	return label
}
