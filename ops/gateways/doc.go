// Package gateways contains a configuration for each of nginx, Caddy, Traefik and
// Envoy, with the matching policy fragment.
//
// Invariants, which the tests in e2e/gateways check against these files:
//   - A request reaches the backend only after a PASS, and never with the token.
//   - The policy trusts only headers that the gateway overwrites.
//   - A request is charged once, however often the gateway retries its call.
//   - No protocol upgrade reaches the backend.
//   - A denial reaches the end client as 429, and an outage as 5xx.
package gateways

import "embed"

// Files are the configurations, each in its gateway's directory.
//
//go:embed nginx caddy traefik envoy
var Files embed.FS
