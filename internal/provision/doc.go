// Package provision creates and updates the cluster directory: the operator's copy of a cluster's node list, keys and
// API tokens, with one subdirectory per node to copy to that node's host. It also rotates those keys and tokens.
//
// Invariants:
//   - The CA private key, the policy signing key and API token secrets are never written to a node directory.
//   - Only a rotation overwrites a key or token, and secret files are readable only by their owner.
//   - Every rotation step is idempotent, so an interrupted command can be run again.
package provision
