// Package impact computes per-rule statistics from the evidence, grouped by time period.
//
// Invariants:
//   - Each request is counted once: repeats and settlements are skipped.
//   - Every count is exact. A report that exceeds the memory limit fails instead of being approximated.
package impact
