// Package csvimport reads a table of identifiers from a CSV file that may have been saved by a spreadsheet.
//
// Invariants:
//   - The result does not depend on a byte-order mark, UTF-16 encoding, line endings, the separator, the order and
//     letter case of column names, title rows above the header, empty rows or whitespace around cells.
//   - A cell that a spreadsheet may have corrupted is an error, and so is a column that is not in the Format.
//   - An error names the line and column. It never quotes a cell below the header, which may be a secret.
package csvimport
