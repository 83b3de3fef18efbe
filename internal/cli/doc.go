// Package cli implements the commands of the quorumgate program. It parses flags, calls other packages and prints
// their results. NewRootCommand lists every top-level command.
//
// Invariants:
//   - Data goes to standard output. Progress, warnings and errors go to standard error.
//   - docs/reference/commands.md and docs/reference/settings.md are generated from the help text and from
//     config.Settings. Run `go generate ./internal/cli` after changing either.
package cli

//go:generate go run ./docgen ../../docs/reference
