// Package cluster replicates the state machine with hashicorp/raft. It batches
// proposals, forwards them to the leader, maintains cluster time and manages membership.
//
// Node is the only entry point. It assembles these components:
//   - proposer queues proposals and commits or forwards them in batches.
//   - router holds the current leader, and leadership keeps it up to date.
//   - readBarrier serves linearizable reads without writing to the log.
//   - clusterClock estimates cluster time, and leaderClock timestamps entries.
//   - bootstrapper forms a new cluster, and membership changes an existing one.
//   - accessControl restricts peer streams to members.
//   - healthMonitor determines readiness, and statusReporter builds status reports.
//   - failover starts an election early when the leader's process has exited.
//   - snapshotter takes snapshots and compacts the log.
//   - machine and raftTransport adapt fsm.State and Network to Raft.
//
// Invariants:
//   - A result is returned only after a quorum has synced its entry.
//   - An entry gets one timestamp, after its batch is closed, and is applied only
//     if Raft appended it in the term whose clock produced that timestamp.
//   - Cluster time never advances faster than real time, across any leader change.
//   - A proposal is forwarded at most once, and Submit returns by its deadline.
//   - An error from Submit has MayHaveApplied set unless the proposal can never be applied.
//   - Only bootstrap and an administrator's request change the set of voters.
package cluster
