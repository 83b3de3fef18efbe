package policy

import (
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/bucket"
)

func formatBasePolicy(limit, rest string) []byte {
	return []byte("version: 1\ntiers: [{name: free, limits: [{name: base, capacity: 5, " + limit + "}]}]\n" + rest)
}

func TestParseReadsEveryAlgorithm(t *testing.T) {
	for text, expected := range map[string]bucket.Limit{
		"algorithm: leaky_bucket, refill: 2/s": {
			Algorithm: bucket.LeakyBucket, Refill: bucket.Rate{Units: 2, PeriodMs: 1000},
		},
		"algorithm: fixed_window, window: day": {Algorithm: bucket.FixedWindow, WindowMs: 24 * hourMs},
		"algorithm: fixed_window, window: month": {
			Algorithm: bucket.FixedWindow, WindowMs: bucket.MonthMs, Monthly: true,
		},
		"algorithm: sliding_log, window: 90s":     {Algorithm: bucket.SlidingLog, WindowMs: 90_000},
		"algorithm: sliding_counter, window: 30d": {Algorithm: bucket.SlidingCounter, WindowMs: bucket.MonthMs},
	} {
		p, err := Parse(formatBasePolicy(text, ""))
		if expected.CapacityUnits = 5; err != nil || p.Tiers[0].Limits[0].Limit != expected {
			t.Errorf("%s: actual %+v, %v", text, p, err)
		}
	}
}

func TestParseRejectsInvalidAlgorithmsAndCustomers(t *testing.T) {
	const customerLimits = "limits: [{name: own, capacity: 1, refill: 1/s}]"
	for _, c := range []struct{ limit, rest, expected string }{
		{"window: 1m", "", "takes a refill, not a window"},
		{"algorithm: sliding_log, refill: 1/s", "", "takes a window, not a refill"},
		{"algorithm: fixed_window", "", "window: is missing"},
		{"algorithm: fixed_window, window: 0s", "", "day, week, month, or a duration"},
		{"algorithm: sliding_log, window: month", "", "only a fixed_window follows calendar months"},
		{"refill: 1/s, observe: true", "", "always enforced"},
		{
			"refill: 1/s", "customers: [{tenant: a, " + customerLimits + "}, {tenant: a, " + customerLimits + "}]",
			`tenant "a" is listed twice`,
		},
		{"refill: 1/s", "customers: [{principal: u, " + customerLimits + "}]", "tenant: is missing"},
		{
			"refill: 1/s",
			"customers: [{tenant: a, principal: u, limits: [{name: t, per: tenant, capacity: 1, refill: 1/s}]}]",
			"cannot be per tenant",
		},
		{
			"refill: 1/s",
			"customers: [{tenant: a, limits: [{name: base, counts: requests, capacity: 1, refill: 1/s}]}]",
			"same counts and per",
		},
	} {
		if _, err := Parse(formatBasePolicy(c.limit, c.rest)); err == nil ||
			!strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s %s: actual %v, expected %q", c.limit, c.rest, err, c.expected)
		}
	}
}

func TestTiersAreComparedAcrossAlgorithmsAndWithoutObservedLimits(t *testing.T) {
	for pro, isValid := range map[string]bool{
		"{name: base, capacity: 60, refill: 1/s}":                                                         true,
		"{name: base, capacity: 60, refill: 1/2s}":                                                        false,
		"{name: base, capacity: 60, refill: 1/s}, {name: trial, observe: true, capacity: 1, refill: 1/h}": true,
	} {
		_, err := Parse([]byte("version: 1\n" +
			"tiers: [{name: free, limits: [{name: base, algorithm: sliding_log, capacity: 60, window: 1m}]}, " +
			"{name: pro, limits: [" + pro + "]}]"))
		if (err == nil) != isValid {
			t.Errorf("%s: actual %v", pro, err)
		}
	}
}

func TestObservedCustomerLimitCannotReplaceEnforcedLimit(t *testing.T) {
	const text = `version: 1
tiers: [{name: free, limits: [{name: base, capacity: 1, refill: 1/s}, {name: tiers, capacity: 1, refill: 1/s}]}]
customers:
  - {tenant: a, principal: u, limits: [{name: NAME, observe: true, capacity: 1, refill: 1/s}]}
  - {tenant: a, limits: [{name: tenants, capacity: 1, refill: 1/s}]}
`
	for name, isRejected := range map[string]bool{"tiers": true, "tenants": true, "fresh": false} {
		_, err := Parse([]byte(strings.Replace(text, "NAME", name, 1)))
		if (err != nil) != isRejected || isRejected && !strings.Contains(err.Error(), "would disable") {
			t.Errorf("observing %s: %v", name, err)
		}
	}
}
