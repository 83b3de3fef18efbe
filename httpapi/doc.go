// Package httpapi serves a node's HTTP API with gin. Handlers return errors, and
// newProblem maps each error to a status and an RFC 9457 problem type.
//
// Invariants:
//   - Every path except health, readiness and the console's files requires a token,
//     which is checked before the body is read.
//   - Status 429 always means a denial. Every other failure is a problem that
//     names its cause.
//   - Request bodies are bounded in size, in read time, and in total memory.
//   - Text from a caller appears in a response body only inside a JSON string.
package httpapi
