package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestMergeKeys(t *testing.T) {
	merged := mustParse(t, `version: 1
tiers:
  - name: free
    limits:
      - &base {name: base, capacity: 10, refill: 1/s}
      - &tenant
        name: tenant
        <<: *base
        per: tenant
  - name: pro
    limits:
      - {<<: *base, capacity: 20}
      - <<: [{capacity: 30}, *tenant]
`)
	expanded := mustParse(t, `version: 1
tiers:
  - name: free
    limits: [{name: base, capacity: 10, refill: 1/s}, {name: tenant, per: tenant, capacity: 10, refill: 1/s}]
  - name: pro
    limits: [{name: base, capacity: 20, refill: 1/s}, {name: tenant, per: tenant, capacity: 30, refill: 1/s}]
`)
	assertEqual(t, Compare(merged, expanded), []Change{})
	assertEqual(t, merged.LevelRequirement, LevelRequirement{2, "merging with << (line 8)"})
	assertEqual(t, expanded.MinLevel, 1)
	assertEqual(t, must(ParseRule([]byte("{name: r, match: {}, limit: {<<: {capacity: 1}, refill: 1/s}}"))).MinLevel, 2)
}

func TestInvalidMergesAreRejected(t *testing.T) {
	exponential := "&m0 {}"
	for i := range 40 {
		exponential += fmt.Sprintf(", &m%d {<<: [*m%d, *m%[2]d]}", i+1, i)
	}
	for tables, expected := range map[string]string{
		"&self {<<: *self}":           "into itself",
		"{<<: 5}":                     "must be a mapping",
		"{<<: *missing}":              "no anchor",
		"{<<: {}, <<: {}}":            "repeated",
		"{<<: {rows: 1}}":             `unknown key "rows"`,
		"{<<: [" + exponential + "]}": "aliases expand",
	} {
		_, err := Parse([]byte(minimalPolicy + "tables: " + tables))
		assertErrorContains(t, err, "line 3: tables", expected)
	}
}

func TestMaxCustomersFitInEveryLayout(t *testing.T) {
	const limit = "{name: base, capacity: 9, refill: 9/s}"
	var manyLimits []string
	for i := range 15 {
		manyLimits = append(manyLimits, fmt.Sprintf("{name: l%d, capacity: 1, refill: 1/s}", i))
	}
	for name, c := range map[string]struct {
		first, format string
		expectedLevel uint64
	}{
		"indented aliases":   {"  - {tenant: a, limits: &l [" + limit + "]}\n", "  - {tenant: t%d, limits: *l}\n", 1},
		"unindented aliases": {"- {tenant: a, limits: &l [" + limit + "]}\n", "- {tenant: t%d, limits: *l}\n", 2},
		"many aliased limits": {
			"  - {tenant: a, limits: &l [" + strings.Join(manyLimits, ", ") + "]}\n",
			"  - {tenant: t%d, limits: *l}\n", 2,
		},
		"PyYAML": {"- {tenant: a, limits: [" + limit + "]}\n", `- limits:
  - capacity: 250000
    name: base
    refill: 250000/1m
  - algorithm: fixed_window
    capacity: 5000000
    name: daily
    window: day
  tenant: customer-%d
`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			text := []byte(minimalPolicy + "customers:\n" + c.first)
			for i := range MaxCustomers - 1 {
				text = fmt.Appendf(text, c.format, i)
			}
			p := mustParse(t, string(text))
			assertEqual(t, len(p.Customers), MaxCustomers)
			assertEqual(t, p.MinLevel, c.expectedLevel)
		})
	}
}

func TestLargeTextRequiresLevel2(t *testing.T) {
	text := minimalPolicy + "#" + strings.Repeat("x", level1MaxTextBytes-len(minimalPolicy)-1)
	assertEqual(t, mustParse(t, text).MinLevel, 1)
	assertEqual(t, mustParse(t, text+"x").MinLevel, 2)
	assertEqual(t, mustParse(t, minimalPolicy+strings.Repeat("#\n", level1MaxTokens)).MinLevel, 2)
}
