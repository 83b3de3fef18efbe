// Package localcluster runs a cluster of real `quorumgate serve` processes on
// this machine, for `quorumgate dev`, tests, benchmarks and fault injection.
//
// Invariants:
//   - No node outlives the process that started it, even if that process is killed.
//   - Automatically assigned ports stay reserved until Stop, even while their node is down. The reservation excludes
//     every other user of this package on the machine.
//   - A node is restarted only by an explicit call of Start.
//   - Stop does not delete the cluster directory, so the cluster can be started again.
//
// It needs a Unix system with /bin/sh.
package localcluster
