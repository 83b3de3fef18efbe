// Package store manages a node's data directory: its Raft ID, log, vote and snapshot.
//
// Invariants:
//   - At most one process has a data directory open.
//   - Every stored value has a format version and a checksum. Open verifies all of
//     them, and rejects a directory that has lost an acknowledged write.
//   - Corrupt bytes are never returned, so they cannot be replicated to another node.
//   - The ID is stored in the same file as the vote and the log. A node that loses
//     that file restarts with a new ID, and is no longer a member.
//   - The first failed write is reported through Options.OnFailure. A node that kept
//     running could keep winning elections while unable to append entries.
package store
