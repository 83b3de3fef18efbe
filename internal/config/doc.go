// Package config defines, loads and validates the settings of one node.
//
// Invariants:
//   - The order of precedence is flag, environment variable, settings file, default.
//   - Load returns only validated settings, in which every path is absolute.
//   - Every setting is declared once, in Settings. The flags, the environment variables and
//     docs/reference/settings.md are derived from that table.
package config
