// Package manifest builds the description of a cluster that an auditor retains. It includes the results of replays:
// short test scenarios that send requests to the live cluster and check its rate limit arithmetic.
//
// Invariants:
//   - Each replay uses its own randomly named tenant, and consumes only that tenant's limits.
//   - Every verdict is compared with an exact reference model that shares no arithmetic code with the cluster, so a
//     replay is valid for limits of any size.
//   - A replay that was skipped or shortened reports the reason.
package manifest
