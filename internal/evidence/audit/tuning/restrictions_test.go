package tuning

import (
	"reflect"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

func TestRuleChangesAreRecoveredFromBothRecordVersions(t *testing.T) {
	const policyText = `version: 1
tiers: [{name: free, limits: [{name: base, capacity: 9, refill: 9/s}]}]
rules:
  - name: gpu
    match: {}
    limit: {capacity: 9, refill: 9/s}
    feedback: {backend: pool, floor: 0.1, queue_depth: {relax_below: 1, tighten_above: 5}}
`
	noReport := feedback.Report{feedback.MetricAbsent, feedback.MetricAbsent, feedback.MetricAbsent}
	const ruleText = "name: wave\nmatch: {}\nlimit: {capacity: 1, refill: 1/s}\n"
	changes := []fsm.Change{
		{
			Kind: fsm.AddRestriction,
			Rule: fsm.RuleChange{Name: "wave", Text: ruleText, DurationMs: 5000, Report: noReport},
		},
		{Kind: fsm.RenewRestriction, Rule: fsm.RuleChange{Name: "wave", DurationMs: 9000, Report: noReport}},
		{Kind: fsm.LiftRestriction, Rule: fsm.RuleChange{Name: "wave", Report: noReport}},
		{
			Kind: fsm.ReportBackend,
			Rule: fsm.RuleChange{Name: "pool", Report: feedback.Report{feedback.MetricAbsent, 0, 7_250_000}},
		},
	}
	for version := byte(1); version <= fsm.RecordVersion; version++ {
		c := newCluster(t, policyText)
		c.applyChange(fsm.Change{Kind: fsm.RaiseLevel, Level: uint64(version)})
		for _, expected := range changes {
			expected.Rule.MayReplace = true
			c.applyChange(expected)
			record := &c.records[len(c.records)-1]
			if actual := recoverRuleChange(record); record.Version() != version ||
				!reflect.DeepEqual(actual, &expected) {
				t.Errorf("expected version %d and %+v, actual %d and %+v", version, expected, record.Version(), actual)
			}
		}
	}
}
