// Package binenc implements the binary encoding that log entries, snapshots, peer messages and the
// ledger share: varints, length-prefixed byte strings and length-prefixed frames.
//
// For any input, a Reader never panics and never allocates more than the length of the input.
package binenc
