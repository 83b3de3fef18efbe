// Package check verifies a history against the documented guarantees.
//
// A checker is a pure function of the history. It reports a violation only if no correct cluster could have produced
// the observations. If the history has nothing to verify, the outcome is Inconclusive, which also fails the run. To
// add a checker, add it to ListStandardCheckers or pass it to Run.
package check
