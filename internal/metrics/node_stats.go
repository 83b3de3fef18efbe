package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/policy"
)

var (
	tableEntriesDesc  = newDesc("table_entries", "Entries in each replicated table.", "table")
	tableCapacityDesc = newDesc("table_max_entries", "The capacity of each table, from the policy.", "table")
	ruleEntriesDesc   = newDesc("rule_table_entries", "Entries of each active rule in each table.", "rule", "table")
	ruleNearBoundDesc = newDesc("rule_near_bound",
		"1 while a rule has a large share of a nearly full table, or uses overflow counters.", "rule")
	droppedErrorsDesc = newDesc("ledger_dropped_errors_total", "ERROR outcomes that arrived too fast to be recorded.")
)

// nodeStatsCollector reads the node's statistics at each scrape.
type nodeStatsCollector struct{ node Node }

// Describe implements prometheus.Collector. The collector is unchecked, because some
// series exist only once there is a policy.
func (nodeStatsCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c nodeStatsCollector) Collect(metrics chan<- prometheus.Metric) {
	stats, out := c.node.CollectStats(), metricSink(metrics)
	out.emitGauge("ready", "1 while this node can serve decisions.", convertBool(stats.Ready))
	out.emitGauge("is_leader", "1 while this node is the leader.", convertBool(stats.Role == cluster.RoleLeader))
	out.emitGauge("has_leader", "1 while this node has a leader.", convertBool(stats.HasLeader))
	out.emitGauge("voters", "Voting members in this node's Raft configuration.", float64(stats.VoterCount))
	out.emitGauge("raft_term", "The current Raft term.", float64(stats.Term))
	out.emitGauge("raft_applied_index", "The last log entry applied.", float64(stats.AppliedIndex))
	out.emitGauge("raft_snapshot_index", "The last log entry in the latest snapshot.", float64(stats.SnapshotIndex))
	out.emitGauge("follower_lag_entries",
		"Entries known to be committed that this node has not applied.", float64(stats.LagEntries))
	out.emitGauge("follower_lag_seconds",
		"Cluster time spanned by the committed entries that this node has not applied.", stats.Lag.Seconds())
	out.emitGauge("cluster_time_skew_seconds",
		"Cluster time minus this node's wall clock.", stats.ClusterSkew.Seconds())
	out.emitGauge("calendar_time_skew_seconds",
		"Calendar time, which follows a majority's clocks, minus this node's wall clock.", stats.CalendarSkew.Seconds())
	out.emitGauge("policy_version", "The version of the active policy, or 0.", float64(stats.PolicyVersion))

	var capacities policy.Tables
	if signed := c.node.View().Policy; signed != nil {
		capacities = signed.Tables
	}
	for _, usage := range stats.State.ListTableUsage(&capacities) {
		out <- newConstGauge(tableEntriesDesc, float64(usage.RowCount), usage.Name)
		if usage.Capacity > 0 { // It is 0 until there is a policy.
			out <- newConstGauge(tableCapacityDesc, float64(usage.Capacity), usage.Name)
		}
	}
	for i := range stats.Rules {
		out.emitRuleUsage(&stats.Rules[i])
	}
	if stats.Keys != nil {
		out.emitGauge("certificate_expiry_timestamp_seconds",
			"When this node's certificate or its CA expires, whichever is first.", float64(stats.Keys.ExpiresAtMs)/1000)
	}
	out.emitLedgerStatus(stats.Ledger)
}

type metricSink chan<- prometheus.Metric

func (out metricSink) emitLedgerStatus(status *ledger.Status) {
	var missingRecords, archiveLagRecords uint64
	for _, gap := range status.Gaps {
		missingRecords += gap.To - gap.From
	}
	for _, archive := range status.Followers {
		archiveLagRecords = max(archiveLagRecords, status.Records-min(status.Records, archive.Position))
	}
	out.emitGauge("ledger_records", "Records in the ledger's tree, including pruned ones.", float64(status.Records))
	out.emitGauge("ledger_bytes", "Disk space used by the ledger.", float64(status.Bytes))
	out.emitGauge("ledger_max_bytes",
		"Disk space that the ledger may use. It is below its setting when free space is low.", float64(status.MaxBytes))
	out.emitGauge("ledger_oldest_timestamp_seconds",
		"The time of the oldest retained record, or 0.", float64(status.OldestAtMs)/1000)
	out.emitGauge("ledger_missing_records",
		"Records within retention that this node has not yet fetched from its peers.", float64(missingRecords))
	out.emitGauge("ledger_warnings",
		"Warnings that `quorumgate status` shows about the ledger.", float64(len(status.Warnings)))
	out.emitGauge("ledger_archive_lag_records",
		"Records that the slowest archive of this node has not stored.", float64(archiveLagRecords))
	out <- newConstCounter(droppedErrorsDesc, status.DroppedErrors)
}

func (out metricSink) emitRuleUsage(usage *fsm.RuleUsage) {
	out <- newConstGauge(ruleEntriesDesc, float64(usage.Counters), usage.Name, "rule_counters")
	out <- newConstGauge(ruleEntriesDesc, float64(usage.LogEntries), usage.Name, "rule_log_entries")
	out <- newConstGauge(ruleEntriesDesc, float64(usage.OverflowCounters), usage.Name, "overflow_counters")
	out <- newConstGauge(ruleNearBoundDesc, convertBool(usage.IsNearCapacity), usage.Name)
}

func (out metricSink) emitGauge(name, help string, value float64) {
	out <- newConstGauge(newDesc(name, help), value)
}

func newConstGauge(desc *prometheus.Desc, value float64, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labelValues...)
}

func convertBool(value bool) float64 {
	if value {
		return 1
	}
	return 0
}
