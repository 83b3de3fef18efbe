// Jepsen tests quorumgate's guarantees on real processes under injected faults. Run it from a clone:
//
//	go run ./jepsen            one seed in every scenario, with reports
//	go run ./jepsen soak       many short runs
//	go run ./jepsen --help     all commands
//
// Package runner executes one run. It starts a testbed, drives it with a workload while the nemesis injects faults,
// records a history, and passes that to the checkers.
//
// The harness connects only to processes that it started, on loopback or in network namespaces that it created.
// docs/concepts/fault-testing.md describes the checks.
package main
