// Package policy parses, validates, signs, verifies and compares rate limiting policies, and maps
// HTTP requests to a policy's routes.
//
// Invariants:
//   - Parse and Verify are deterministic. They run inside the state machine, so every node must
//     accept or reject the same input. Syntax that an older release rejects raises the result's
//     LevelRequirement.
//   - Their time and memory are bounded for any input, and Verify checks the signature before it
//     parses the payload.
//   - A Policy is consistent and immutable, so it can be shared without locks.
package policy
