package fsm

import "github.com/quorumgate/quorumgate/internal/policy"

// TableUsage is the row count and capacity of one table.
type TableUsage struct {
	Name string
	// Setting is the key in the policy's tables section that sets Capacity, or empty if Capacity is
	// constant.
	Setting            string
	RowCount, Capacity int
}

// IsNearCapacity reports whether the table is at least 80% full.
func (u *TableUsage) IsNearCapacity() bool { return isNearCapacity(u.RowCount, u.Capacity) }

// isNearCapacity becomes true before any caller is rejected for an enforced limit or rule.
func isNearCapacity(rowCount, capacity int) bool { return rowCount*10 >= capacity*8 }

// ListTableUsage returns the usage of every table, given the policy's capacities.
func (s *Summary) ListTableUsage(capacities *policy.Tables) []TableUsage {
	return []TableUsage{
		{tableRequests, tableRequests, s.Requests, capacities.Requests},
		{tableBuckets, tableBuckets, s.Buckets, capacities.Buckets},
		{tableLogEntries, tableLogEntries, s.LogEntries, capacities.LogEntries},
		{tableReservations, tableReservations, s.Reservations, capacities.Reservations},
		{"entitlements", "entitlements", s.Entitlements, capacities.Entitlements},
		{tableRuleCounters, tableRuleCounters, s.RuleCounters, capacities.RuleCounters},
		{"rule_log_entries", tableLogEntries, s.RuleLogEntries, capacities.LogEntries},
		{"overflow_counters", "", s.OverflowCounters, maxOverflowCounters},
	}
}

// RuleUsage is the number of rows that one active rule uses.
type RuleUsage struct {
	Name string
	// Counters and OverflowCounters include holds.
	Counters, LogEntries, OverflowCounters int
	// IsNearCapacity is true if the rule uses overflow counters, or occupies at least 10% of a table
	// that is close to rejecting new keys.
	IsNearCapacity bool
}

// ListRuleUsage returns the usage of each active rule, in rule order.
func (s *State) ListRuleUsage() []RuleUsage {
	usages, pool := make([]RuleUsage, len(s.rules.states)), &s.buckets.rulePool
	fillsTable := func(ruleCount, usedCount, capacity int) bool {
		if !s.usesShares() {
			usedCount += ruleCount // InitialLevel rejects a rule once it uses as many rows as are free.
		}
		return ruleCount*10 >= capacity && isNearCapacity(usedCount, capacity)
	}
	for i := range usages {
		name, capacities := s.rules.states[i].Name, &s.view.Policy.Tables
		exact, overflowRows := pool.byRule[name], s.buckets.overflowPool.byRule[name].rows
		usages[i] = RuleUsage{
			Name:             name,
			Counters:         exact.rows,
			LogEntries:       exact.logEntries,
			OverflowCounters: overflowRows,
			IsNearCapacity: overflowRows > 0 ||
				fillsTable(exact.rows, pool.countCommittedRows(), capacities.RuleCounters) ||
				fillsTable(exact.logEntries, pool.logEntries, capacities.LogEntries),
		}
	}
	return usages
}
