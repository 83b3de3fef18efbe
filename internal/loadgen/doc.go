// Package loadgen generates load and measures throughput and latency.
//
// [Run] calls a [Target] from a number of workers, either in a closed loop or at a fixed
// rate. [HTTPTarget] is the usual target, and a [RequestTemplate] renders its requests.
//
// Invariants:
//   - Every decision has a request id that is unique across runs, unless
//     [ConsumeOptions.Replays] is set.
//   - Every request that is sent is counted as PASS, FAIL or ERROR. Nothing is retried.
//   - At a fixed rate, latency is measured from a request's scheduled time, so a stall
//     counts against every request that it delayed.
//   - An HTTP call does not allocate, because the generator shares processors with the
//     system that it measures.
package loadgen
