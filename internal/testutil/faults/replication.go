package faults

import (
	"time"

	"github.com/hashicorp/raft"
)

// fakeAckTimeout is how long a leader with ReplyBeforeCommit waits for a follower.
const fakeAckTimeout = 20 * time.Millisecond

// Transport lists every transport interface that Raft uses.
type Transport interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
}

// WrapTransport implements ReplyBeforeCommit: if a follower does not respond within
// fakeAckTimeout, it reports to the leader that the follower has stored the entries.
func (i *Injector) WrapTransport(transport Transport) Transport {
	if i.Settings().InjectedBug != ReplyBeforeCommit {
		return transport
	}
	return fakeAckTransport{transport}
}

type fakeAckTransport struct{ Transport }

func (t fakeAckTransport) AppendEntries(
	id raft.ServerID,
	to raft.ServerAddress,
	request *raft.AppendEntriesRequest,
	response *raft.AppendEntriesResponse,
) error {
	if request.PrevLogEntry == 0 {
		return t.Transport.AppendEntries(id, to, request, response)
	}
	// The real call may outlive this one, and Raft reuses request and response.
	sent, realResponse, done := *request, new(raft.AppendEntriesResponse), make(chan error, 1)
	go func() { done <- t.Transport.AppendEntries(id, to, &sent, realResponse) }()
	select {
	case err := <-done:
		*response = *realResponse
		return err
	case <-time.After(fakeAckTimeout):
		*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
		return nil
	}
}
