// Package feedback implements the controller that adjusts a rule's rate from the metrics that a
// backend reports. Its output is the share: the fraction of the configured rate that the rule
// allows.
//
// Invariants:
//   - Step is a pure function and uses only integer arithmetic, so every replica computes the same
//     state.
//   - The share stays between Controller.Floor and FullShare, and changes at most once per
//     interval.
//   - Only a report changes the share. A gap in the reports neither lowers nor raises it, and
//     restarts the RelaxAfterMs timer.
package feedback
