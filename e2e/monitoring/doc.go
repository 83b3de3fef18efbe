// Package monitoring checks the alert rules and the dashboard in ops/monitoring, and
// the manual's list of metrics, against the metrics of a real node.
package monitoring
