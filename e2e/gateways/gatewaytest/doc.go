// Package gatewaytest runs the files of ops/gateways on real gateways, in front of a cluster that serves TLS.
//
// Only addresses, paths and the token are substituted in a file. Every process listens on loopback and stops with its
// test. A test whose gateway is not on PATH is skipped, unless CI is true.
package gatewaytest
