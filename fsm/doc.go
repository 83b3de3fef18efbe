// Package fsm implements the replicated state machine. State.Apply applies one Raft log entry, and
// produces a Result for each command and a numbered Record for each decision and change.
//
// # Data flow
//
// A node derives commands from a View, the immutable current configuration, and batches them in a
// Proposal. The leader adds a Timestamp and appends proposals to the log. A command is either a
// Request (consume, reserve, settle or peek) or a Change (an administrative operation). Start
// reading at State.Apply, State.decideRequest and State.applyChange. Request IDs are
// deduplicated in request_lookup.go and request_table.go.
//
// # Terms
//
//   - A limit is a capacity and an algorithm from the policy. A bucket is one caller's usage of one
//     limit.
//   - An entitlement assigns a tier, a named set of limits, to a tenant or a principal. A scope is
//     the digest of a principal within its tenant.
//   - A rule is an additional limit on the requests that match a condition. Its buckets are called
//     counters. A restriction is a temporary rule that is added outside the policy. A hold is the
//     period for which a blocking rule denies a key.
//   - An epoch begins at each change of policy, tier or calendar; see assignmentHistory.
//   - The sweep is the incremental background scan that deletes full buckets and expired
//     reservations.
//   - The cluster level selects the set of enabled behaviours during a rolling upgrade; see
//     MaxLevel.
//
// # Invariants
//
//   - The state and all results depend only on the commands and their timestamps. They do not
//     depend on how commands are batched into entries, on snapshots, or on a clock, I/O or
//     randomness.
//   - Cluster time never decreases.
//   - A request is charged to all of its limits or to none.
//   - A bucket is deleted only when it is full, and an allowed decision stays cached for its entire
//     idempotency window.
//   - A change of policy, tier or calendar takes effect on every bucket as of its own timestamp,
//     regardless of when the bucket is next loaded.
//   - A rule charges separate buckets, so it can only reduce what is admitted. Those buckets follow
//     a change of the rule as of its timestamp; if a rule changes several times within one sweep
//     pass, an idle bucket applies only the last change.
//   - When a table approaches its capacity, the tenant or principal that owns the most rows is
//     rejected first.
//   - An observe-only limit never affects a verdict.
//   - A reservation is settled at most once, and a refund never includes capacity that the limit
//     has already released.
//   - An import of entitlements takes effect atomically.
//   - At each cluster level, a log has the same effect in every release. New behaviour is gated on
//     View.Level.
//   - No entry causes Apply to panic. An invalid value produces a Malformed result, and an unknown
//     command is an error and is never skipped.
//
// A State must be used by one goroutine at a time. A View and a Snapshot are safe for concurrent
// reads.
package fsm
