// Package testbed runs a cluster of real node processes and controls everything that a fault can affect: the network,
// and each node's clock, disk and process.
//
// It tracks which nodes should be running, and records any other exit as an incident. Only Members, PollMembers and
// MonitorMembers may be called concurrently with other methods.
package testbed
