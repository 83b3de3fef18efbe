// Package tuning uses recorded evidence to simulate a candidate policy and to suggest limits.
//
// Invariants:
//   - Simulated verdicts come from the real state machine. Replaying a complete ledger under its original policy
//     reproduces every recorded verdict.
//   - The report's notes list everything that could not be simulated faithfully.
//   - Memory use grows with the number of callers and, up to the policy's limits, with the state machine's tables.
//     It does not grow with the number of records.
//   - A suggested policy passes the same validation as an applied policy.
package tuning
