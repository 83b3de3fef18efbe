// Package cloudflare builds a Cloudflare rate limiting rule from a reviewed description of
// suspicious traffic, and synchronizes that rule to a zone.
//
// Invariants:
//   - No input can inject expression syntax into a rule.
//   - SyncRule never enables a rule, and modifies only the rule with the given Ref.
//   - SyncRule reads back every write, and returns the rule as Cloudflare stored it.
package cloudflare
