// Package transport provides authenticated streams between the nodes of one cluster.
//
// One TCP port serves any number of named streams, each on its own mutual TLS 1.3
// connection. After the handshake the client sends a one-byte length and the stream
// name, and the server responds with one status byte. All later bytes are the caller's.
//
// Nodes are dialed by name. Their current addresses are propagated by memberlist
// gossip. Its packets use a UDP port and its push/pull state sync uses a stream, so
// addresses still propagate when UDP is blocked.
//
// Invariants:
//   - Both ends of a Conn have a certificate from the cluster's CA, with the
//     cluster ID as its organization and the node name as its common name.
//   - Dial connects to the named node or fails. A wrong address never results in a
//     connection to another node.
//   - No stream except gossip is accepted from a node that the AccessFilter rejects.
//   - Gossip liveness is advisory. Dial also tries a node that gossip reports as dead.
//   - Every outgoing TCP connection is opened by Config.Dial.
package transport
