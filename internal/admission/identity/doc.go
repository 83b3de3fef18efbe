// Package identity authenticates the caller of a request from an identity that a trusted gateway
// asserts, an API key, a JWT or an opaque token.
//
// Invariants:
//   - A credential that fails verification leaves the caller anonymous. If verification is
//     impossible, the result is ErrUnavailable, never an anonymous caller.
//   - Tokens are never stored, logged or included in errors. Caches are keyed by digest.
//   - A cached result is not used after it expires or after its provider's settings change.
//   - Cache size, response size, concurrent provider requests and the key fetch rate are bounded.
//   - A client secret is sent only to the URL that the node's environment specifies for it.
package identity
