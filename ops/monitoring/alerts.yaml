# Alerts for quorumgate. Each cluster is one Prometheus job.
groups:
  - name: quorumgate
    rules:
      - alert: QuorumgateNoQuorum
        expr: max by (job) (quorumgate_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no ready node"
          description: "Every request gets ERROR. Run `quorumgate status` for the cause, and restore a majority of the nodes."

      - alert: QuorumgateUnscraped
        expr: max by (job) (up{job=~"quorumgate.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped"
          description: "Either all nodes are down, or the scrape token or certificate is wrong."

      - alert: QuorumgateNodeDown
        expr: up{job=~"quorumgate.*"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: "If it is down, a three-node cluster cannot lose another."

      - alert: QuorumgateNodeNotReady
        expr: quorumgate_ready == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is up but cannot get decisions"
          description: "Its /readyz response gives the reason."

      - alert: QuorumgateNoPolicy
        expr: max by (job) (quorumgate_policy_version) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no policy"
          description: "Every request gets ERROR until `quorumgate policy apply` is run."

      - alert: QuorumgateErrors
        expr: sum by (job) (rate(quorumgate_decisions_total{outcome="ERROR"}[5m])) / sum by (job) (rate(quorumgate_decisions_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of requests to {{ $labels.job }} get ERROR"
          description: "quorumgate_errors_total gives the cause."

      - alert: QuorumgateShedding
        expr: rate(quorumgate_errors_total{cause="overloaded"}[5m]) + ignoring (cause) rate(quorumgate_shed_batches_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is shedding load"
          description: "It gets more requests than the cluster can commit, and rejects its heaviest callers first."

      - alert: QuorumgateSlowDecisions
        expr: histogram_quantile(0.99, sum by (job, le) (rate(quorumgate_decision_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 latency of {{ $labels.job }} is over 100 ms"
          description: "Compare quorumgate_commit_duration_seconds: a slow local commit points to disks or the network between the nodes."

      # A rolling restart of three nodes causes up to three elections.
      - alert: QuorumgateFrequentElections
        expr: max by (job) (increase(quorumgate_elections_total[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader"
          description: "Look for a slow disk, a starved process or a lossy network, or raise election_timeout."

      - alert: QuorumgateFollowerLag
        expr: quorumgate_follower_lag_seconds > 5
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is behind the leader"
          description: "Until it catches up, losing another node may stop decisions."

      - alert: QuorumgateTableFilling
        expr: max by (job, table) (quorumgate_table_entries / quorumgate_table_max_entries) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The table {{ $labels.table }} of {{ $labels.job }} is over 80% full"
          description: "The tenant or principal with the most entries gets ERROR first. Raise its bound under `tables` in the policy."

      - alert: QuorumgateRuleTableFilling
        expr: max by (job, rule) (quorumgate_rule_near_bound) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.rule }} of {{ $labels.job }} is running out of counters"
          description: "It may be under a flood of keys. New anonymous keys then share counters. `quorumgate status` gives the counts."

      # Cluster time cannot detect this, because it does not follow wall clock corrections.
      - alert: QuorumgateClockSkew
        expr: abs(quorumgate_calendar_time_skew_seconds) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} disagrees with the cluster"
          description: "Refill does not read it, but a restart of a majority with two wrong clocks can grant credit. Check its time service."

      - alert: QuorumgateCertificateExpiring
        expr: quorumgate_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} or its CA expires within 30 days"
          description: "Rotate it. Nodes reject a peer whose certificate has expired."

      - alert: QuorumgateCertificateAboutToExpire
        expr: quorumgate_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} or its CA expires within 7 days"
          description: "Rotate it now. Nodes reject a peer whose certificate has expired."

      - alert: QuorumgateLedgerWarning
        expr: quorumgate_ledger_warnings > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The ledger of {{ $labels.instance }} needs attention"
          description: "It lacks records, its disk is nearly full, or an archive is falling behind. `quorumgate status` gives the cause."

      - alert: QuorumgateDegradedCoverage
        expr: sum by (job) (rate(quorumgate_degraded_decisions_total[5m])) / sum by (job) (rate(quorumgate_decisions_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of requests to {{ $labels.job }} lack usable signals"
          description: "Rules that need them use the fallback of the route. Check that the edge still sends them."
