# Scrapes one cluster. Give each further cluster its own job, with a name that
# starts with "quorumgate": the alerts and the dashboard distinguish clusters by job.
rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: quorumgate
    scrape_interval: 15s
    scheme: https # http for `quorumgate dev`
    tls_config:
      ca_file: ca.pem
    authorization:
      # From `quorumgate token add prometheus --role viewer`.
      credentials_file: prometheus.token
    static_configs:
      - targets: ["10.0.0.1:7410", "10.0.0.2:7410", "10.0.0.3:7410"]
