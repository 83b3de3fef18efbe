// Package reconcile compares gateway access logs with the evidence, to show that every dispatched request had its own
// PASS and that every PASS had a request.
//
// Invariants:
//   - Both inputs are sorted on disk and merge-joined, so neither has to fit in memory.
//   - Every log line is counted. An unreadable line is a finding.
//   - Only verified evidence is used. A request outside the time range of the evidence is reported as OutsideEvidence,
//     not as a gateway failure.
package reconcile
