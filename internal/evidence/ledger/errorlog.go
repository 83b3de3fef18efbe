package ledger

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

const (
	// maxPendingErrors limits the entries buffered between two flushes. Further responses are only counted.
	maxPendingErrors   = 8192
	errorFlushInterval = 250 * time.Millisecond
	// DroppedErrorType is the Type of an entry that summarizes responses that were only counted.
	DroppedErrorType = "dropped"
)

// ErrorRecord describes one ERROR response. An unknown digest is zero.
type ErrorRecord struct {
	Tenant, Principal, Scope, ID fsm.Digest
	// Policy is the SHA-256 of the node's policy at the time of the response.
	Policy fsm.Digest
	// Type is the problem type of the response.
	Type           string
	MayHaveCharged bool
}

// ErrorEntry is an entry in one node's hash chain of ERROR responses.
type ErrorEntry struct {
	ErrorRecord
	Node     string
	Sequence uint64
	// AtMs is the node's wall clock time, because cluster time is unavailable without a quorum.
	AtMs int64
	// Dropped is the number of responses that were only counted, in an entry of DroppedErrorType.
	Dropped uint64
	// Previous is the Receipt of the previous entry.
	Previous, Receipt fsm.Digest
}

// ComputeReceipt hashes all fields except Receipt. The hash input starts with the byte 2, for domain
// separation from the leaves (0) and inner nodes (1) of the Merkle tree.
func (e *ErrorEntry) ComputeReceipt() fsm.Digest {
	var scratch [384]byte
	buf := binenc.AppendBytes(append(append(scratch[:0], 2), e.Previous[:]...), e.Node)
	return sha256.Sum256(e.appendBinary(binenc.AppendUint(buf, e.Sequence)))
}

func (e *ErrorRecord) listDigestFields() [5]*fsm.Digest {
	return [...]*fsm.Digest{&e.Tenant, &e.Principal, &e.Scope, &e.ID, &e.Policy}
}

func (e *ErrorEntry) appendBinary(buf []byte) []byte {
	buf = binenc.AppendUint(binenc.AppendInt(buf, e.AtMs), e.Dropped)
	for _, digest := range e.listDigestFields() {
		buf = append(buf, digest[:]...)
	}
	return binenc.AppendBool(binenc.AppendBytes(buf, e.Type), e.MayHaveCharged)
}

func (e *ErrorEntry) readBinary(r *binenc.Reader) {
	e.AtMs, e.Dropped = r.Int(), r.Uint()
	for _, digest := range e.listDigestFields() {
		r.ReadFull(digest[:])
	}
	e.Type, e.MayHaveCharged = r.Text(), r.Bool()
}

// errorQueue buffers ERROR responses until the next flush.
type errorQueue struct {
	mu      sync.Mutex
	pending []ErrorEntry
	// unloggedDropCount counts the dropped responses that no entry summarizes yet. totalDropCount counts all
	// dropped responses since Open.
	unloggedDropCount, totalDropCount uint64
}

// RecordErrors queues count ERROR responses, and calls next to build each record. Responses beyond
// maxPendingErrors are only counted, which keeps load shedding cheap. It never blocks on disk I/O.
func (l *Ledger) RecordErrors(count int, next func() ErrorRecord) {
	queue, nowMs := &l.errorQueue, time.Now().UnixMilli()
	queue.mu.Lock()
	defer queue.mu.Unlock()
	for ; count > 0 && len(queue.pending) < maxPendingErrors; count-- {
		queue.pending = append(queue.pending, ErrorEntry{ErrorRecord: next(), AtMs: nowMs})
	}
	queue.countDropped(count)
}

// CountDroppedErrors counts count ERROR responses without storing their records.
func (l *Ledger) CountDroppedErrors(count int) {
	l.errorQueue.mu.Lock()
	defer l.errorQueue.mu.Unlock()
	l.errorQueue.countDropped(count)
}

func (q *errorQueue) countDropped(count int) {
	q.unloggedDropCount += uint64(count)
	q.totalDropCount += uint64(count)
}

// writeErrors writes the queued entries to disk and prunes old files. Entries that cannot be written are
// counted as dropped.
func (l *Ledger) writeErrors() error {
	l.errorLog.mu.Lock()
	defer l.errorLog.mu.Unlock()
	queue := &l.errorQueue
	queue.mu.Lock()
	entries, responseCount, dropped := queue.pending, uint64(len(queue.pending)), queue.unloggedDropCount
	queue.pending, queue.unloggedDropCount = nil, 0
	queue.mu.Unlock()
	if dropped > 0 {
		entries = append(entries, ErrorEntry{
			ErrorRecord: ErrorRecord{Type: DroppedErrorType},
			AtMs:        time.Now().UnixMilli(),
			Dropped:     dropped,
		})
	}
	if err := l.errorLog.appendEntries(entries); err != nil {
		queue.mu.Lock()
		queue.unloggedDropCount += dropped + responseCount
		queue.totalDropCount += responseCount
		queue.mu.Unlock()
		return err
	}
	return l.errorLog.pruneFiles(time.Now())
}
