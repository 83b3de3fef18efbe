// Package metrics collects one node's metrics, for Prometheus and for the console.
//
// Invariants:
//   - Every label value comes from the policy, a restriction or this package, never
//     from a caller. A series is deleted shortly after its name leaves the configuration.
//   - Tenant and principal ids are stored only in the table of the most denied callers,
//     which is bounded and drops them after a minute.
//   - Counting a PASS takes no lock and does not allocate. A series is looked up once
//     for each call, not for each decision.
package metrics
