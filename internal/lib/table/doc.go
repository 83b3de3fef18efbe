// Package table provides compact in-memory containers for the millions of rows that a node stores:
// Table (a hash map with copy-on-write snapshots), Index (a hash index over rows stored elsewhere)
// and Column (a bit-packed integer list).
//
// Invariants:
//   - The order of rows depends only on the sequence of calls, so all replicas iterate in the same
//     order. The random hash seed affects only the slot layout of an Index.
//   - A resize rehashes one shard of an Index, never the entire Index.
//   - Table.Snapshot copies no rows, and its result can be read while the Table is modified.
//   - The containers add no per-row pointers for the garbage collector to scan.
package table
