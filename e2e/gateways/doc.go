// Package gateways tests the files in ops/gateways against nginx, Caddy, Traefik
// and a model of Envoy, in front of a real cluster.
package gateways
