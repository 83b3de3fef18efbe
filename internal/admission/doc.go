// Package admission decides whether a request may proceed. It authenticates the
// caller, determines the route and cost, sheds load, and submits the resulting
// command to the cluster. It is independent of the protocol that carried the
// request: a front end calls a Controller and maps each ErrorCode to its own statuses.
//
// Invariants:
//   - All hashing and parsing of a request happens here, outside the apply loop.
//   - A rejection that depends on the configuration is confirmed against the latest
//     View, so a lagging node never rejects what the cluster would accept. A retry
//     gets its original verdict even if the configuration has changed.
//   - Each request's outcome is recorded once, after any leaky_bucket delay.
//   - A request that cannot be delayed for lack of capacity is not charged.
//   - A request without a verdict gets an Error. Nothing fails open.
package admission
