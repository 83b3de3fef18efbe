// Package faults injects clock, disk and network faults into one node.
//
// A node imports it only when built with the tag `faults`, and then applies the
// Settings in the file that QUORUMGATE_FAULTS names. The harness in jepsen/ writes
// that file. A fault affects only the node's process and data directory, never the
// host's clock or disks.
package faults
