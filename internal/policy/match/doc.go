// Package match finds the rules that a request matches, and computes the request's counter key for
// each.
//
// Invariants:
//   - Every rule is evaluated, regardless of order. With the indexes, the cost depends on the
//     number of candidate rules rather than on the total.
//   - Tier conditions are not evaluated here, because only the state machine knows a caller's tier.
//   - A Key is a digest, so no address or attribute value leaves this package.
//   - An Index is immutable, so it can be shared without locks.
package match
