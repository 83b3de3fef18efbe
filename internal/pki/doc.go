// Package pki generates, reads and verifies a cluster's certificates and keys: the certificate authority (CA), node
// certificates, gossip encryption keys, and the Ed25519 keys that sign policies and the evidence ledger.
//
// Invariants:
//   - A node certificate has the node name as its common name and the cluster ID as its organization.
//   - A node certificate never expires after its CA.
//   - The package writes no files. Package provision decides where each key is stored.
package pki
