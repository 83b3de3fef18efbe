package tuning

import (
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

// recoverRuleChange returns the command that produced r, if r records a restriction change or a backend
// report. Otherwise it returns nil.
func recoverRuleChange(r *fsm.Record) *fsm.Change {
	c := &fsm.Change{Kind: r.Change.Kind, Rule: fsm.RuleChange{MayReplace: true}}
	switch c.Kind {
	case fsm.AddRestriction, fsm.RenewRestriction, fsm.LiftRestriction, fsm.ReportBackend:
	case fsm.EndRestriction:
		c.Kind = fsm.LiftRestriction
	default:
		return nil
	}
	fields := r.Change.Fields
	if r.Version() == 1 {
		fields = parseVersion1Text(r.Change.Text)
	}
	c.Fields = c.Fields.WithZoneTables(fields.ZoneTables())
	c.Rule.Name, _ = fields.Get(fsm.FieldName)
	c.Rule.Text, _ = fields.Get(fsm.FieldRule)
	if expiresAtMs, ok := fields.GetInt(fsm.FieldExpiresAtMs); ok {
		c.Rule.DurationMs = expiresAtMs - r.ClusterMs
	}
	for i, tag := range fsm.MetricFields {
		var ok bool
		if c.Rule.Report[i], ok = fields.GetInt(tag); !ok {
			c.Rule.Report[i] = feedback.MetricAbsent
		}
	}
	return c
}

// parseVersion1Text recovers the fields of a record that has only its text. The first
// line is a name, followed by "until MS" or by metrics as name=decimal.
func parseVersion1Text(text string) fsm.Fields {
	headline, body, _ := strings.Cut(text, "\n")
	name, details, _ := strings.Cut(headline, " ")
	fields := fsm.Fields("").With(fsm.FieldName, name)
	if until, ok := strings.CutPrefix(details, "until "); ok {
		expiresAtMs, _ := strconv.ParseInt(until, 10, 64)
		return fields.With(fsm.FieldRule, body).WithInt(fsm.FieldExpiresAtMs, expiresAtMs)
	}
	for metric := range strings.FieldsSeq(details) {
		name, decimal, _ := strings.Cut(metric, "=")
		value, ok := new(big.Rat).SetString(decimal)
		if i := slices.Index(feedback.MetricNames[:], name); ok && i >= 0 {
			fields = fields.WithInt(
				fsm.MetricFields[i], value.Mul(value, big.NewRat(feedback.FullShare, 1)).Num().Int64(),
			)
		}
	}
	return fields
}
