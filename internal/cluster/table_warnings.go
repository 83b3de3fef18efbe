package cluster

import (
	"fmt"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// listTableWarnings returns a warning for each table and each rule that is near its capacity.
func listTableWarnings(summary *fsm.Summary, capacities *policy.Tables, rules []fsm.RuleUsage) (warnings []string) {
	for _, usage := range summary.ListTableUsage(capacities) {
		if !usage.IsNearCapacity() {
			continue
		}
		warning := fmt.Sprintf("table %s is near its bound: %d of %d rows are in use",
			usage.Name, usage.RowCount, usage.Capacity)
		if usage.Setting != "" {
			warning += fmt.Sprintf("; raise tables.%s in the policy", usage.Setting)
		}
		warnings = append(warnings, warning)
	}
	for _, rule := range rules {
		if rule.IsNearCapacity {
			warnings = append(warnings, fmt.Sprintf(
				"rule %q is running out of counters: it uses %d of %d tables.rule_counters, "+
					"%d of %d tables.log_entries and %d overflow counters, which anonymous keys share",
				rule.Name, rule.Counters, capacities.RuleCounters,
				rule.LogEntries, capacities.LogEntries, rule.OverflowCounters))
		}
	}
	return warnings
}
