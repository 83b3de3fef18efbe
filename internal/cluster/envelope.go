package cluster

import (
	"encoding/binary"

	"github.com/hashicorp/raft"
)

// envelope is the data of a Raft command: this package's header, followed by a state
// machine entry.
type envelope struct {
	// term is the term of the leader clock that timestamped the entry.
	term uint64
	// captureState makes every node retain its state as of this entry, to compare digests.
	captureState bool
	entry        []byte
}

const envelopeHeaderBytes = 8

func appendEnvelopeHeader(buf []byte, term uint64, captureState bool) []byte {
	header := term << 1
	if captureState {
		header |= 1
	}
	return binary.LittleEndian.AppendUint64(buf, header)
}

// decodeEnvelope reports false if log is not a command, or if Raft appended it in a later
// term than that of its timestamp: an intervening leader may have set cluster time lower.
func decodeEnvelope(log *raft.Log) (envelope, bool) {
	if log.Type != raft.LogCommand || len(log.Data) < envelopeHeaderBytes {
		return envelope{}, false
	}
	header := binary.LittleEndian.Uint64(log.Data)
	decoded := envelope{term: header >> 1, captureState: header&1 == 1, entry: log.Data[envelopeHeaderBytes:]}
	return decoded, decoded.term == log.Term
}
