// Package audit exports evidence from a cluster, verifies an export offline, and looks up the history of a request.
//
// Invariants:
//   - Evidence is processed one page at a time, so memory use does not depend on its size.
//   - Only data covered by a signature is reported as verified. The report lists what an export cannot prove.
//   - Records that no node stores are always reported, never skipped silently.
package audit
