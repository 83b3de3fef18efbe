// Package ledger stores the records that the state machine emits, as the leaves of one RFC 6962 Merkle tree, in
// segment files of bounded size. It also stores each node's ERROR responses in a separate hash-chained error log.
//
// A record's position is its leaf index, and its receipt is its leaf hash. A record is prunable if it is a denial
// or a repeat, which is the stored verdict returned again for a duplicate request ID.
//
// Invariants:
//
//   - The records and the tree are identical on every node. Segment boundaries may differ between nodes.
//   - CreateResumePoint ends a segment, and Sync returns once every ended segment is on disk. Records after the last
//     resume point are still in the Raft log, so a restart deletes them and appends them again. A partially written
//     file is never repaired in place.
//   - Append never blocks on disk I/O. Records that overflow the write queue become a gap. Sync fails until a peer
//     has filled that gap, which prevents compaction of the Raft log.
//   - A segment is self-contained: its header has the tree frontier and the policies that its records reference.
//   - The age limit deletes the oldest files. The size limit first compacts old segments, replacing prunable records
//     with subtree hashes, and deletes a file only when nothing is left to compact.
//   - Gaps are filled from the newest record backwards. Each fetched segment must hash to the base root of the
//     segment that follows it.
//   - No data is returned before its checksum has been verified. A corrupt segment is quarantined and becomes a gap.
package ledger
