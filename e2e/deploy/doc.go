// Package deploy tests the files in ops/deploy, which run a cluster under systemd, Compose and Kubernetes.
//
// Invariants, which the tests check in the files:
//   - No update stops a node while another is not ready.
//   - Every grace period is longer than a node's shutdown.
//   - A container that runs the CLI has a writable /tmp.
package deploy
