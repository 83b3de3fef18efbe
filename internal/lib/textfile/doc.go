// Package textfile reads small text and YAML files, such as settings, keys and tokens.
//
// Invariants:
//   - A byte-order mark, UTF-16 encoding and CRLF line endings do not affect the result.
//   - No more than MaxBytes of a file are held in memory.
//   - A YAML error reports a line number and never quotes the source, which may be a secret passed by mistake.
package textfile
