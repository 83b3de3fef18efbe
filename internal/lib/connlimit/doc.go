// Package connlimit bounds the connections of an HTTP/1.1 server, and drains them at shutdown.
//
// Invariants:
//   - At most the limit, plus one that waits to be served, are open.
//   - A connection is never closed between reading a request's header and writing
//     its response, so closing one never leaves a request charged without a response.
//   - Serving a request takes no lock.
package connlimit
