// Package export defines the evidence export format: JSON Lines divided into pages. A page is a sequence of record
// lines followed by a trailer line (kind "seal"), which links them to a signed checkpoint.
//
// Invariants:
//   - Each record has exactly one rendering, and Parse accepts a line only if it is equivalent to that rendering.
//     The receipt therefore covers every field, including derived fields.
//   - The trailer's signed statement covers both the query and the page's lines, so a removed record cannot be
//     presented as filtered out, or as lying before the start or after the end of the export.
package export
