// Package measure benchmarks what the checkers cannot verify: failover time, and behavior at and above peak load.
//
// It runs a normal build with default settings on loopback. Each measurement prints its results and returns its
// targets, met or missed. The results depend on the machine, so no test asserts them.
package measure
