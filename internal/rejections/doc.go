// Package rejections keeps a node's recent error responses in memory, so that
// an operator can find the cause for a request id.
//
// Invariants:
//   - The log holds at most its capacity in entries, each for at most MaxAge.
//   - A full log evicts from the tenant with the most entries and, within it, from
//     the principal, then the address, then the credential with the most. A flood
//     from one caller therefore evicts only that caller's entries.
//   - No credential, body or URL is stored.
package rejections
