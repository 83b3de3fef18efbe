package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	_ "time/tzdata" // A node needs no zone files.

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Zone databases differ between machines, so only the node that proposes a policy
// or restriction reads one (ResolveZones). The resulting tables are replicated with
// the text, and every replica uses them (BindZones).
const (
	// MaxZones is the maximum number of distinct time zones in a policy.
	MaxZones = 256
	// A table has the transitions from zoneTableStartYear to zoneTableEndYear, inclusive.
	zoneTableStartYear, zoneTableEndYear = 2020, 2099

	maxZoneTransitions = 512
	maxZoneOffsetMs    = dayMs
	utcName            = "UTC"
)

// ZoneTables is an encoded list of zone names, each with its table of UTC offsets.
type ZoneTables string

// zoneReference is one use of a zone name, and the destination of its table.
type zoneReference struct {
	name  string
	table **bucket.Zone
	// required is false for time_of_day, which level 1 stores without a table.
	required bool
}

func (v value) readZoneName() string {
	const expected = "a time zone, such as Europe/Paris or UTC"
	name := v.readMatchingScalar(zonePattern, expected)
	if name == "Local" {
		v.reportTypeError(expected)
	}
	return name
}

func (l *Limit) appendZoneReference(references []zoneReference) []zoneReference {
	if l.ZoneName == "" {
		return references
	}
	return append(references, zoneReference{l.ZoneName, &l.Zone, true})
}

func (r *Rule) listZoneReferences() []zoneReference {
	references := r.appendZoneReference(nil)
	if hours := r.Match.TimeOfDay; hours != nil && hours.Zone != utcName {
		references = append(references, zoneReference{hours.Zone, &hours.Table, false})
	}
	return references
}

func (p *Policy) listZoneReferences() (references []zoneReference) {
	for limit := range p.Limits() {
		references = limit.appendZoneReference(references)
	}
	for _, rule := range p.Rules {
		references = append(references, rule.listZoneReferences()...)
	}
	return references
}

// ResolveZones looks up the policy's zones in this machine's database.
func (p *Policy) ResolveZones() (ZoneTables, error) { return resolveZones(p.listZoneReferences()) }

// ResolveZones looks up the rule's zones in this machine's database.
func (r *Rule) ResolveZones() (ZoneTables, error) { return resolveZones(r.listZoneReferences()) }

// BindZones completes a parsed policy, and must be called before the policy is shared.
func (p *Policy) BindZones(tables ZoneTables) error {
	p.ZoneTables = tables
	return bindZones(p.listZoneReferences(), tables)
}

// BindZones completes a parsed restriction, and must be called before the rule is shared.
func (r *Rule) BindZones(tables ZoneTables) error {
	r.ZoneTables = tables
	return bindZones(r.listZoneReferences(), tables)
}

func resolveZones(references []zoneReference) (ZoneTables, error) {
	names := map[string]bool{}
	for _, reference := range references {
		names[reference.name] = true
	}
	if len(names) > MaxZones {
		return "", fmt.Errorf("the policy names %d time zones (maximum %d)", len(names), MaxZones)
	}
	var buf []byte
	for _, name := range slices.Sorted(maps.Keys(names)) {
		location, err := time.LoadLocation(name)
		if err != nil {
			return "", fmt.Errorf("there is no time zone %q; use a name such as Europe/Paris or UTC", name)
		}
		buf = AppendZone(binenc.AppendBytes(buf, name), buildZoneTable(location))
	}
	return ZoneTables(buf), nil
}

func buildZoneTable(location *time.Location) *bucket.Zone {
	getOffsetMs := func(at time.Time) int64 {
		_, seconds := at.Zone()
		return int64(seconds) * secondMs
	}
	at := time.Date(zoneTableStartYear, time.January, 1, 0, 0, 0, 0, location)
	offsetMs := getOffsetMs(at)
	zone := &bucket.Zone{InitialOffsetMs: offsetMs}
	for {
		_, next := at.ZoneBounds()
		if next.IsZero() || next.Year() > zoneTableEndYear {
			return zone
		}
		// For a rule-based zone, ZoneBounds also ends a period 365 days into each
		// year, and on the last day of a leap year that is not after at.
		if !next.After(at) {
			next = at.Add(24 * time.Hour)
		}
		if at = next; getOffsetMs(at) != offsetMs {
			offsetMs = getOffsetMs(at)
			zone.Transitions = append(zone.Transitions, bucket.Transition{AtMs: at.UnixMilli(), OffsetMs: offsetMs})
		}
	}
}

func bindZones(references []zoneReference, tables ZoneTables) error {
	zones := map[string]*bucket.Zone{}
	r := binenc.NewReader([]byte(tables))
	for r.More() {
		name := r.Text()
		zones[name] = ReadZone(&r)
		r.Require(len(zones) <= MaxZones)
	}
	if r.Err() != nil {
		return errors.New("the time zone tables are malformed")
	}
	for _, reference := range references {
		if *reference.table = zones[reference.name]; *reference.table == nil && reference.required {
			return fmt.Errorf("the change has no offset table for time zone %q", reference.name)
		}
	}
	return nil
}

// AppendZone encodes a table as differences in whole minutes, about 4 bytes for each
// transition. No zone has used a fraction of a minute since 1972.
func AppendZone(buf []byte, zone *bucket.Zone) []byte {
	previous := bucket.Transition{OffsetMs: zone.InitialOffsetMs}
	buf = binenc.AppendCount(binenc.AppendInt(buf, previous.OffsetMs/minuteMs), len(zone.Transitions))
	for _, next := range zone.Transitions {
		buf = binenc.AppendInt(buf, next.AtMs/minuteMs-previous.AtMs/minuteMs)
		buf = binenc.AppendInt(buf, next.OffsetMs/minuteMs-previous.OffsetMs/minuteMs)
		previous = next
	}
	return buf
}

// ReadZone decodes the output of AppendZone.
func ReadZone(r *binenc.Reader) *bucket.Zone {
	const maxOffsetMinutes, maxIntervalMinutes = maxZoneOffsetMs / minuteMs, 1 << 32
	zone := &bucket.Zone{InitialOffsetMs: r.IntInRange(-maxOffsetMinutes, maxOffsetMinutes) * minuteMs}
	transition, count := bucket.Transition{OffsetMs: zone.InitialOffsetMs}, r.Count()
	for r.Require(count <= maxZoneTransitions); count > 0 && r.Err() == nil; count-- {
		transition.AtMs += r.IntInRange(1, maxIntervalMinutes) * minuteMs
		transition.OffsetMs += r.IntInRange(-2*maxOffsetMinutes, 2*maxOffsetMinutes) * minuteMs
		r.Require(max(transition.OffsetMs, -transition.OffsetMs) <= maxZoneOffsetMs)
		zone.Transitions = append(zone.Transitions, transition)
	}
	return zone
}
