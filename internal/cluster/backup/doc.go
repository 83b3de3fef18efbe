// Package backup writes and reads the file from which a new cluster can be restored.
//
// The file consists of a magic line with the format version, a header, a state machine
// snapshot, the ledger's resume point at that snapshot, any later log entries, and the
// SHA-256 of all preceding bytes.
//
// Invariants:
//   - The file is written in one pass, without a copy of the state in memory.
//   - Nothing is parsed until the version and the checksum have been verified.
//   - The file contains no private key, and API tokens and keys only as digests.
//   - The file contains no Raft state: no term, vote or server ID is restored.
package backup
