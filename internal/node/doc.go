// Package node assembles one node from its settings, runs it and shuts it down.
//
// Invariants:
//   - The data directory is locked before any other resource is opened.
//   - A graceful shutdown first transfers leadership and completes the accepted requests.
//   - API connections cannot exhaust the process's file descriptors, and delayed
//     requests cannot exhaust the connections.
//   - A failed node stops within a bounded time, even if its disk is unresponsive,
//     and Run returns the cause.
//   - Faults can be injected only in a build with the tag "faults".
package node
