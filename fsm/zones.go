package fsm

import (
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// ZoneResolver returns the UTC offset tables of the time zones that a policy or rule uses.
type ZoneResolver interface {
	ResolveZones() (policy.ZoneTables, error)
}

// NewZoneFields returns the Fields of the SetPolicy or AddRestriction change for source.
// It reads this machine's zone database, so Apply and Restore must never call it.
func (v *View) NewZoneFields(source ZoneResolver) (Fields, error) {
	tables, err := source.ResolveZones()
	if err != nil || v.Level < FieldZoneTables.Definition().MinLevel {
		return "", err
	}
	return Fields("").WithZoneTables(tables), nil
}

// ZoneTables returns the time zone tables in f, or an empty value if it has none.
func (f Fields) ZoneTables() policy.ZoneTables {
	tables, _ := f.Get(FieldZoneTables)
	return policy.ZoneTables(tables)
}

// WithZoneTables returns a copy that has FieldZoneTables, unless tables is empty.
func (f Fields) WithZoneTables(tables policy.ZoneTables) Fields {
	if tables == "" {
		return f
	}
	return f.With(FieldZoneTables, string(tables))
}

// appendZoneTables appends the optional suffix of a framePolicyEpoch.
func appendZoneTables(buf []byte, tables policy.ZoneTables) []byte {
	if tables == "" {
		return buf
	}
	return binenc.AppendBytes(buf, string(tables))
}

func readZoneTables(r *binenc.Reader) policy.ZoneTables {
	if !r.More() {
		return ""
	}
	return policy.ZoneTables(r.Text())
}

// appendRestrictionZones appends the optional suffix of frameRules: the index and zone tables of
// each restriction that has any.
func appendRestrictionZones(buf []byte, states []ruleState) []byte {
	for i := range states {
		if tables := states[i].ZoneTables; tables != "" {
			buf = appendZoneTables(binenc.AppendInt(buf, int64(i)), tables)
		}
	}
	return buf
}

// readRestrictionZones returns the tables by index among the rules.
func readRestrictionZones(r *binenc.Reader) map[int]policy.ZoneTables {
	tablesByIndex := map[int]policy.ZoneTables{}
	for r.More() {
		index := int(r.IntInRange(0, policy.MaxRules+policy.MaxRestrictions))
		tablesByIndex[index] = readZoneTables(r)
	}
	return tablesByIndex
}
