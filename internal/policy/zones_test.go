package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/bucket"
)

func formatWindowPolicy(fields string) string {
	return strings.Replace(minimalPolicy, "refill: 1/s", "algorithm: fixed_window, "+fields, 1)
}

func loadWindowLimit(t *testing.T, fields string) bucket.Limit {
	t.Helper()
	p := mustParse(t, formatWindowPolicy(fields))
	assertEqual(t, p.BindZones(must(p.ResolveZones())), nil)
	return p.Tiers[0].Limits[0].Limit
}

func findWindowEnd(limit bucket.Limit, at time.Time) time.Time {
	state, _ := bucket.TryCharge(bucket.State{}, limit, at.UnixMilli(), 1)
	return time.UnixMilli(state.Windows.EndMs).UTC()
}

func TestWindowEnds(t *testing.T) {
	for _, c := range []struct{ fields, at, expected string }{
		{"window: week", "2026-12-31T12:00:00Z", "2027-01-04T00:00:00Z"},
		{"window: week", "2027-01-04T00:00:00Z", "2027-01-11T00:00:00Z"},
		{"window: 7d", "2027-01-04T00:00:00Z", "2027-01-07T00:00:00Z"},
		{"window: week, zone: America/New_York", "2027-03-10T12:00:00Z", "2027-03-15T04:00:00Z"},
		{"window: month, zone: Asia/Tokyo", "2028-02-29T14:59:59Z", "2028-02-29T15:00:00Z"},
		{"window: 1h, zone: Asia/Kathmandu", "2027-01-01T00:00:00Z", "2027-01-01T00:15:00Z"},
		// Paris repeats 02:00 to 03:00 at 01:00 UTC.
		{"window: 1m, zone: Europe/Paris", "2027-10-31T00:59:30Z", "2027-10-31T01:00:00Z"},
		{"window: 1m, zone: Europe/Paris", "2027-10-31T01:10:30Z", "2027-10-31T01:11:00Z"},
		{"window: 1h, zone: Europe/Paris", "2027-10-31T00:30:00Z", "2027-10-31T01:00:00Z"},
		{"window: 2h, zone: Europe/Paris", "2027-10-31T00:30:00Z", "2027-10-31T03:00:00Z"},
		// After the table's end, the offset of December 2099 applies.
		{"window: day, zone: Europe/Paris", "2099-07-01T12:00:00Z", "2099-07-01T22:00:00Z"},
		{"window: day, zone: Europe/Paris", "2100-07-01T12:00:00Z", "2100-07-01T23:00:00Z"},
	} {
		actual := findWindowEnd(loadWindowLimit(t, c.fields), must(time.Parse(time.RFC3339, c.at))).Format(time.RFC3339)
		if actual != c.expected {
			t.Errorf("%s at %s: actual end %s, expected %s", c.fields, c.at, actual, c.expected)
		}
	}
}

// Havana repeats and skips midnight, Santiago changes at 24:00, and Lord Howe by 30 minutes.
func TestWindowsEndWhenTheLocalDateChanges(t *testing.T) {
	getPeriods := map[string]func(time.Time) int{
		"day":   time.Time.YearDay,
		"week":  func(at time.Time) int { _, week := at.ISOWeek(); return week },
		"month": func(at time.Time) int { return int(at.Month()) },
	}
	for _, zone := range []string{
		"Europe/Paris", "America/Havana", "America/Santiago", "Australia/Lord_Howe",
		"Africa/Casablanca", "Pacific/Kiritimati",
	} {
		location := must(time.LoadLocation(zone))
		for window, getPeriod := range getPeriods {
			limit := loadWindowLimit(t, "window: "+window+", zone: "+zone)
			for _, year := range []int{2027, 2040} {
				previous := time.Date(year, time.January, 2, 0, 0, 0, 0, location)
				expectedEnd := findWindowEnd(limit, previous)
				for at := previous; at.Year() < year+2; at, previous = at.Add(30*time.Minute), at {
					if hasEnded := getPeriod(at) != getPeriod(previous); hasEnded != at.Equal(expectedEnd) {
						t.Fatalf("%s in %s: at %s, the window ends at %s", window, zone, at, expectedEnd.In(location))
					} else if hasEnded {
						expectedEnd = findWindowEnd(limit, at)
					}
					if actual := findWindowEnd(limit, at); !actual.Equal(expectedEnd) {
						t.Fatalf("%s in %s: at %s, actual end %s, expected %s", window, zone, at, actual, expectedEnd)
					}
				}
			}
		}
	}
}

func TestWeekAndZoneNeedLevel2(t *testing.T) {
	for fields, expected := range map[string]uint64{"window: day": 1, "window: week": 2, "window: day, zone: UTC": 2} {
		assertEqual(t, mustParse(t, formatWindowPolicy(fields)).MinLevel, expected)
		rule := "{name: r, match: {}, limit: {capacity: 1, algorithm: fixed_window, " + fields + "}}"
		assertEqual(t, must(ParseRule([]byte(rule))).MinLevel, expected)
	}
}

func TestInvalidZonesAreRejected(t *testing.T) {
	_, err := Parse([]byte(strings.Replace(minimalPolicy, "1/s", "1/s, zone: Asia/Tokyo", 1)))
	assertErrorContains(t, err, "only a fixed_window takes a zone")
	_, err = Parse([]byte(formatWindowPolicy("window: day, zone: Local")))
	assertErrorContains(t, err, "must be a time zone")
	unknown := mustParse(t, formatWindowPolicy("window: day, zone: Europe/Atlantis"))
	assertErrorContains(t, unknown.Validate(), `no time zone "Europe/Atlantis"`)
	assertErrorContains(t, unknown.BindZones(""), "no offset table")
	assertErrorContains(t, unknown.BindZones("\x01a\x00\x05"), "malformed")
}

func TestCompareShowsWeekAndZone(t *testing.T) {
	parseWindow := func(fields string) *Policy { return mustParse(t, formatWindowPolicy(fields)) }
	assertEqual(t, Compare(parseWindow("window: day"), parseWindow("window: day, zone: UTC")), []Change{})
	assertEqual(t, Compare(parseWindow("window: 7d"), parseWindow("window: week, zone: Asia/Tokyo"))[0], Change{
		Path: "tiers[free].limits[base]",
		From: "fixed_window, capacity 1000, window 7d, cost per principal",
		To:   "fixed_window, capacity 1000, window week, zone Asia/Tokyo, cost per principal",
	})
}
