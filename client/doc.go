// Package client asks a quorumgate cluster whether a request may go ahead.
//
// Make one [Client] and share it. [Client.Consume] returns nil for PASS, a
// [*DeniedError] for FAIL, and any other error when there is no verdict, so the
// usual `if err != nil { return }` never fails open. [Client.Middleware] does
// the same for a net/http handler.
//
// Invariants:
//
//   - A call is charged at most once. Every attempt carries the same request id,
//     and none starts after [Config.Timeout].
//   - An error says whether the call may have been charged: see [MayHaveCharged].
//   - The token goes only to the configured endpoints.
//   - Concurrent calls share HTTP requests but have independent results: one caller's
//     invalid request or canceled context does not affect another's. A single call is
//     sent immediately.
//   - A request that the cluster rejects because of overload is not retried.
package client
