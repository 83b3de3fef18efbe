// Package nemesis plans faults from a seed and injects them into a testbed.
//
// A run is a sequence of episodes. Each has one primary fault and optionally a concurrent secondary fault, and ends
// by reverting both. The next episode may start before the cluster has recovered. The seed determines the kinds,
// their order, their durations and every random choice, but not which node is leader at a given time.
//
// Plans stay within the assumptions of the guarantees: at most one node loses its data at a time, and at most one
// wall clock is wrong across a restart.
package nemesis
