// Package proxy injects network faults between processes, without root privileges.
//
// Each node dials through its own proxy port, so the proxy knows both ends of every connection. It emulates TCP on an
// unreliable network. Data on a cut link is buffered, and arrives late and in order if the connection outlives the
// cut. A lost packet causes a retransmission delay. The proxy connects only to registered addresses.
package proxy
