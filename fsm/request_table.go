package fsm

import "github.com/quorumgate/quorumgate/internal/lib/table"

const (
	// The expiry rate exceeds any achievable decision rate. The per-entry maximum spreads the backlog
	// after an outage over several entries.
	expiriesPerMs       = 2000
	maxExpiriesPerEntry = 100_000
)

// A queue is reclaimed in FIFO order, so a row with a long idempotency window would block
// shorter-lived rows behind it. Denials use deniedQueue, and allowed requests are distributed over
// the other six: the idempotency window and the reservation window, each with up to two earlier,
// longer values whose rows have not expired.
const (
	deniedQueue       = 0
	requestQueueCount = 7
)

// requestTable is the idempotency cache: it stores the first decision for each request ID.
type requestTable struct {
	allQueues [requestQueueCount]requestQueue
	// count is the total number of rows. The queues after lastUsedQueue are empty.
	count, lastUsedQueue int
	// shares counts only allowed requests, because any request can evict a denial.
	shares shareTable
}

// cachedDecision is the original decision that a retry replays.
type cachedDecision struct {
	verdict       Verdict
	fingerprint   uint64
	number        uint64
	fullInSeconds uint32
	// owner is used only when the decision is added to the table.
	owner rowOwner
}

func (t *requestTable) len() int { return t.count }

func (t *requestTable) countPasses() int { return t.count - t.allQueues[deniedQueue].count }

func (t *requestTable) activeQueues() []requestQueue { return t.allQueues[:t.lastUsedQueue+1] }

// find fills cached with the decision cached under key, and reports whether there is one.
func (t *requestTable) find(key *table.Key, hash table.Hash, nowMs int64, cached *cachedDecision) bool {
	for i := range t.activeQueues() {
		if queue := &t.allQueues[i]; queue.count > 0 {
			if segment, row := queue.find(key, hash, nowMs); segment != nil {
				*cached = segment.decisionAt(row, i != deniedQueue)
				return true
			}
		}
	}
	return false
}

// add inserts cached. An allowed decision goes to the first queue in which no row expires after it.
func (t *requestTable) add(key *table.Key, hash table.Hash, cached *cachedDecision) {
	i := deniedQueue
	if verdict := &cached.verdict; verdict.Allowed {
		expiresAtMs := verdict.DecidedAtMs + verdict.Label.IdempotencyWindowMs
		for i++; i < requestQueueCount-1 && t.allQueues[i].hasRowAliveAfter(expiresAtMs); {
			i++
		}
	}
	t.allQueues[i].push(key, hash, cached)
	if cached.owner != (rowOwner{}) {
		t.shares.addRows(cached.owner, 1)
	}
	t.count, t.lastUsedQueue = t.count+1, max(t.lastUsedQueue, i)
}

// ensureCapacity reports whether a row can be added. If the table is full, it evicts an expired row
// or else the oldest denial.
func (t *requestTable) ensureCapacity(capacity int, nowMs int64) bool {
	if t.count < capacity || t.reclaimExpiredPass(nowMs) {
		return true
	}
	denied := &t.allQueues[deniedQueue]
	if denied.count == 0 {
		return false
	}
	denied.pop()
	t.count--
	return true
}

// reclaimExpiredPass removes one expired allowed decision, and reports whether there was one.
func (t *requestTable) reclaimExpiredPass(nowMs int64) bool {
	for i := t.lastUsedQueue; i > deniedQueue; i-- {
		if queue := &t.allQueues[i]; queue.isOldestExpired(nowMs) {
			queue.releaseOldest(&t.shares)
			queue.pop()
			t.count--
			return true
		}
	}
	return false
}

// hasCapacity reports whether caller's share has capacity for another allowed decision.
func (t *requestTable) hasCapacity(caller *callerIdentity, capacity int, nowMs int64) bool {
	return t.shares.hasCapacity(newRowOwner(caller), capacity-t.countPasses()-1, capacity) ||
		t.reclaimExpiredPass(nowMs)
}

func (t *requestTable) expire(nowMs, elapsedMs int64) {
	for i := range t.activeQueues() {
		t.allQueues[i].expire(nowMs, int(min(elapsedMs, maxExpiriesPerEntry/expiriesPerMs))*expiriesPerMs, &t.shares)
	}
	t.recount()
}

func (t *requestTable) recount() {
	t.count, t.lastUsedQueue = 0, 0
	for i := range t.allQueues {
		if t.allQueues[i].count > 0 {
			t.count, t.lastUsedQueue = t.count+t.allQueues[i].count, i
		}
	}
}
