// Package runner executes one seeded run: it starts a cluster, applies load, injects the planned faults, reverts
// them, and checks the history.
//
// Incorrect behavior of the cluster is reported in the findings. An error means that the harness itself failed or was
// interrupted.
package runner
