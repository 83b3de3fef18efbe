// Command compare measures quorumgate against a Redis token bucket, and each of
// its paths against the plain one, on this machine. Run it from the clone:
//
//	go run ./benchmarks/compare                   # the headline suite
//	go run ./benchmarks/compare paths --markdown
//	go run ./benchmarks/compare batch --no-redis --rounds 1
//
// Every case gets new servers. The variants of a comparison alternate in short trials
// under the same load, so that a drift in the machine's speed favors neither; the
// servers of the other variants are idle meanwhile. A variant with an error or an
// unexpected verdict yields no ratio, the rest continue, and the exit code is 1. A
// missed target is only reported.
package main
