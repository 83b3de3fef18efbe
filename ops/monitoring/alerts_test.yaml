# For `promtool test rules`. Each alert is silent at 19 minutes, when its input is
# near the threshold or has only spiked briefly, and fires at 50.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'quorumgate_ready{job="quorumgate",instance="n1"}', values: 1x19 0x40}
      - {series: 'quorumgate_ready{job="quorumgate",instance="n2"}', values: 1x9 0x50}
    alert_rule_test:
      - {alertname: QuorumgateNoQuorum, eval_time: 19m}
      - alertname: QuorumgateNoQuorum
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: critical}
            exp_annotations:
              summary: "quorumgate has no ready node"
              description: "Every request gets ERROR. Run `quorumgate status` for the cause, and restore a majority of the nodes."

  - interval: 1m
    input_series:
      - {series: 'up{job="quorumgate",instance="n1"}', values: 1x19 0x40}
      - {series: 'up{job="quorumgate",instance="n2"}', values: 0x60}
    alert_rule_test:
      - {alertname: QuorumgateUnscraped, eval_time: 19m}
      - alertname: QuorumgateUnscraped
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: critical}
            exp_annotations:
              summary: "No node of quorumgate can be scraped"
              description: "Either all nodes are down, or the scrape token or certificate is wrong."

  - interval: 1m
    input_series:
      - {series: 'up{job="quorumgate",instance="n1"}', values: 1x19 0x40}
      - {series: 'up{job="other",instance="n1"}', values: 0x60}
    alert_rule_test:
      - {alertname: QuorumgateNodeDown, eval_time: 19m}
      - alertname: QuorumgateNodeDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "n1 cannot be scraped"
              description: "If it is down, a three-node cluster cannot lose another."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_ready{job="quorumgate",instance="n1"}', values: 1x9 0 1x8 0x40}
    alert_rule_test:
      - {alertname: QuorumgateNodeNotReady, eval_time: 19m}
      - alertname: QuorumgateNodeNotReady
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "n1 is up but cannot get decisions"
              description: "Its /readyz response gives the reason."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_policy_version{job="quorumgate",instance="n1"}', values: 3x19 0x40}
      - {series: 'quorumgate_policy_version{job="quorumgate",instance="n2"}', values: 0x60}
    alert_rule_test:
      - {alertname: QuorumgateNoPolicy, eval_time: 19m}
      - alertname: QuorumgateNoPolicy
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: critical}
            exp_annotations:
              summary: "quorumgate has no policy"
              description: "Every request gets ERROR until `quorumgate policy apply` is run."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_decisions_total{job="quorumgate",instance="n1",outcome="ERROR"}', values: 0+5x19 145+50x40}
      - {series: 'quorumgate_decisions_total{job="quorumgate",instance="n1",outcome="FAIL"}', values: 0+1000x60}
    alert_rule_test:
      - {alertname: QuorumgateErrors, eval_time: 19m}
      - alertname: QuorumgateErrors
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: critical}
            exp_annotations:
              summary: "Over 1% of requests to quorumgate get ERROR"
              description: "quorumgate_errors_total gives the cause."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_errors_total{job="quorumgate",instance="n1",cause="overloaded"}', values: 0x60}
      - {series: 'quorumgate_errors_total{job="quorumgate",instance="n1",cause="no-quorum"}', values: 0+5x60}
      - {series: 'quorumgate_shed_batches_total{job="quorumgate",instance="n1"}', values: 0+0x19 5+5x40}
    alert_rule_test:
      - {alertname: QuorumgateShedding, eval_time: 19m}
      - alertname: QuorumgateShedding
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "n1 is shedding load"
              description: "It gets more requests than the cluster can commit, and rejects its heaviest callers first."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_decision_duration_seconds_bucket{job="quorumgate",instance="n1",le="0.01"}', values: 0+1000x19 19900+900x40}
      - {series: 'quorumgate_decision_duration_seconds_bucket{job="quorumgate",instance="n1",le="0.5"}', values: 0+1000x60}
      - {series: 'quorumgate_decision_duration_seconds_bucket{job="quorumgate",instance="n1",le="+Inf"}', values: 0+1000x60}
    alert_rule_test:
      - {alertname: QuorumgateSlowDecisions, eval_time: 19m}
      - alertname: QuorumgateSlowDecisions
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: warning}
            exp_annotations:
              summary: "The p99 latency of quorumgate is over 100 ms"
              description: "Compare quorumgate_commit_duration_seconds: a slow local commit points to disks or the network between the nodes."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_elections_total{job="quorumgate",instance="n1"}', values: 1x9 2 3 4x7 5+1x40}
    alert_rule_test:
      - {alertname: QuorumgateFrequentElections, eval_time: 19m}
      - alertname: QuorumgateFrequentElections
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: warning}
            exp_annotations:
              summary: "quorumgate keeps changing its leader"
              description: "Look for a slow disk, a starved process or a lossy network, or raise election_timeout."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_follower_lag_seconds{job="quorumgate",instance="n1"}', values: 0.2x19 30x40}
    alert_rule_test:
      - {alertname: QuorumgateFollowerLag, eval_time: 19m}
      - alertname: QuorumgateFollowerLag
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "n1 is behind the leader"
              description: "Until it catches up, losing another node may stop decisions."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_table_entries{job="quorumgate",instance="n1",table="buckets"}', values: 700x19 900x40}
      - {series: 'quorumgate_table_max_entries{job="quorumgate",instance="n1",table="buckets"}', values: 1000x60}
      - {series: 'quorumgate_table_entries{job="quorumgate",instance="n1",table="unbounded"}', values: 5000x60}
    alert_rule_test:
      - {alertname: QuorumgateTableFilling, eval_time: 19m}
      - alertname: QuorumgateTableFilling
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, table: buckets, severity: warning}
            exp_annotations:
              summary: "The table buckets of quorumgate is over 80% full"
              description: "The tenant or principal with the most entries gets ERROR first. Raise its bound under `tables` in the policy."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_rule_near_bound{job="quorumgate",instance="n1",rule="login-name"}', values: 0x19 1x40}
      - {series: 'quorumgate_rule_near_bound{job="quorumgate",instance="n2",rule="login-name"}', values: 0x19 1x40}
      - {series: 'quorumgate_rule_near_bound{job="quorumgate",instance="n1",rule="quiet"}', values: 0x60}
    alert_rule_test:
      - {alertname: QuorumgateRuleTableFilling, eval_time: 19m}
      - alertname: QuorumgateRuleTableFilling
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: quorumgate, rule: login-name, severity: warning}
            exp_annotations:
              summary: "The rule login-name of quorumgate is running out of counters"
              description: "It may be under a flood of keys. New anonymous keys then share counters. `quorumgate status` gives the counts."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_calendar_time_skew_seconds{job="quorumgate",instance="n1"}', values: 0.4x19 -30x40}
    alert_rule_test:
      - {alertname: QuorumgateClockSkew, eval_time: 19m}
      - alertname: QuorumgateClockSkew
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "The clock of n1 disagrees with the cluster"
              description: "Refill does not read it, but a restart of a majority with two wrong clocks can grant credit. Check its time service."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_certificate_expiry_timestamp_seconds{job="quorumgate",instance="n1"}', values: 2593500x60}
    alert_rule_test:
      - {alertname: QuorumgateCertificateExpiring, eval_time: 19m}
      - alertname: QuorumgateCertificateExpiring
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "The certificate of n1 or its CA expires within 30 days"
              description: "Rotate it. Nodes reject a peer whose certificate has expired."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_certificate_expiry_timestamp_seconds{job="quorumgate",instance="n1"}', values: 606300x60}
    alert_rule_test:
      - {alertname: QuorumgateCertificateAboutToExpire, eval_time: 19m}
      - alertname: QuorumgateCertificateAboutToExpire
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: critical}
            exp_annotations:
              summary: "The certificate of n1 or its CA expires within 7 days"
              description: "Rotate it now. Nodes reject a peer whose certificate has expired."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_ledger_warnings{job="quorumgate",instance="n1"}', values: 0 1x9 0x8 1x40}
    alert_rule_test:
      - {alertname: QuorumgateLedgerWarning, eval_time: 19m}
      - alertname: QuorumgateLedgerWarning
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, instance: n1, severity: warning}
            exp_annotations:
              summary: "The ledger of n1 needs attention"
              description: "It lacks records, its disk is nearly full, or an archive is falling behind. `quorumgate status` gives the cause."

  - interval: 1m
    input_series:
      - {series: 'quorumgate_degraded_decisions_total{job="quorumgate",instance="n1"}', values: 0+50x19 1450+500x40}
      - {series: 'quorumgate_decisions_total{job="quorumgate",instance="n1",outcome="PASS"}', values: 0+1000x60}
    alert_rule_test:
      - {alertname: QuorumgateDegradedCoverage, eval_time: 19m}
      - alertname: QuorumgateDegradedCoverage
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorumgate, severity: warning}
            exp_annotations:
              summary: "Over 10% of requests to quorumgate lack usable signals"
              description: "Rules that need them use the fallback of the route. Check that the edge still sends them."
