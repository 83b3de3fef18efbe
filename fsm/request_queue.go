package fsm

import (
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

const segmentRows = 1024

// requestQueue is a FIFO queue of cached decisions with a hash index. Rows are only appended, and
// memory is freed one segment at a time, so a snapshot can share the segments.
type requestQueue struct {
	// Every segment except the last is full and packed.
	segments []requestSegment
	// expiredCount is the number of rows of the first segment that have been removed.
	expiredCount int
	// basePosition is the index position of the first row of the first segment. Positions wrap around.
	basePosition uint32
	count        int
	index        table.Index
	// reusableColumns holds the buffers of the most recently packed segment, for use by the next one.
	reusableColumns decisionColumns
}

// requestSegment stores up to segmentRows decisions in columns. Adjacent rows have similar values,
// so the packed columns use about a third of the memory of ids.
type requestSegment struct {
	ids     []requestID
	columns decisionColumns
	labels  []*Label
	// owners is nil until a row is attributed.
	owners *ownerColumns
}

type ownerColumns struct{ tenants, principals table.Column }

func (c *ownerColumns) appendOwner(owner rowOwner) {
	c.tenants.Append(int64(owner.tenant))
	c.principals.Append(int64(owner.principal))
}

func (c *ownerColumns) pack() *ownerColumns {
	return &ownerColumns{c.tenants.Pack(), c.principals.Pack()}
}

func (s *requestSegment) ownerAt(row int) rowOwner {
	if s.owners == nil {
		return rowOwner{}
	}
	return rowOwner{uint64(s.owners.tenants.At(row)), uint64(s.owners.principals.At(row))}
}

// appendOwner sets the owner of the next row. It must be called before that row is added.
func (s *requestSegment) appendOwner(owner rowOwner) {
	if s.owners == nil {
		s.owners = &ownerColumns{}
		for range s.ids {
			s.owners.appendOwner(rowOwner{})
		}
	}
	s.owners.appendOwner(owner)
}

type requestID struct {
	key         table.Key
	fingerprint uint64
}

// The indexes of decisionColumns. columnWaitMs holds DelayMs for an allowed request and
// RetryAfterMs for a denied one.
const (
	columnNumber = iota
	columnDecidedAtMs
	columnRemainingMilli
	columnWaitMs
	columnFullInSeconds
	columnLabel
	columnCount
)

type decisionColumns [columnCount]table.Column

// pack compresses the columns. Afterwards the segment shares no column memory with later calls to
// push.
func (s *requestSegment) pack() {
	for i := range s.columns {
		s.columns[i] = s.columns[i].Pack()
	}
	if s.owners != nil {
		s.owners = s.owners.pack()
	}
}

func (s *requestSegment) labelAt(row int) *Label {
	return s.labels[s.columns[columnLabel].At(row)]
}

func (s *requestSegment) decisionAt(row int, allowed bool) cachedDecision {
	columns := &s.columns
	verdict := Verdict{
		Allowed:        allowed,
		DecidedAtMs:    columns[columnDecidedAtMs].At(row),
		RemainingMilli: columns[columnRemainingMilli].At(row),
		Label:          s.labelAt(row),
	}
	verdict.setWaitMs(columns[columnWaitMs].At(row))
	return cachedDecision{
		verdict: verdict, fingerprint: s.ids[row].fingerprint,
		number: uint64(columns[columnNumber].At(row)), fullInSeconds: uint32(columns[columnFullInSeconds].At(row)),
	}
}

func (s *requestSegment) isExpired(row int, nowMs int64) bool {
	return nowMs > s.columns[columnDecidedAtMs].At(row)+s.labelAt(row).IdempotencyWindowMs
}

// hasRowAliveAfter reports whether the newest row expires later than atMs.
func (q *requestQueue) hasRowAliveAfter(atMs int64) bool {
	if q.count == 0 {
		return false
	}
	segment, row := q.locateRow(q.oldestPosition() + uint32(q.count-1))
	return !segment.isExpired(row, atMs+1)
}

func (q *requestQueue) locateRow(position uint32) (segment *requestSegment, row int) {
	offset := position - q.basePosition
	return &q.segments[offset/segmentRows], int(offset % segmentRows)
}

func (q *requestQueue) oldestPosition() uint32 { return q.basePosition + uint32(q.expiredCount) }

// find returns the segment and row of key, or nil. It ignores expired rows, so an ID counts as new
// once its window has ended, whether or not the row has been reclaimed.
func (q *requestQueue) find(key *table.Key, hash table.Hash, nowMs int64) (segment *requestSegment, row int) {
	position, ok := q.index.Find(hash, func(position uint32) bool {
		segment, row := q.locateRow(position)
		return segment.ids[row].key == *key && !segment.isExpired(row, nowMs)
	})
	if !ok {
		return nil, 0
	}
	return q.locateRow(position)
}

func (q *requestQueue) push(key *table.Key, hash table.Hash, cached *cachedDecision) {
	if (q.expiredCount+q.count)%segmentRows == 0 {
		q.segments = append(q.segments,
			requestSegment{ids: make([]requestID, 0, segmentRows), columns: q.reusableColumns})
	}
	segment, verdict := &q.segments[len(q.segments)-1], &cached.verdict
	if segment.owners != nil || cached.owner != (rowOwner{}) {
		segment.appendOwner(cached.owner)
	}
	segment.ids = append(segment.ids, requestID{*key, cached.fingerprint})
	segment.columns[columnNumber].Append(int64(cached.number))
	segment.columns[columnDecidedAtMs].Append(verdict.DecidedAtMs)
	segment.columns[columnRemainingMilli].Append(verdict.RemainingMilli)
	segment.columns[columnWaitMs].Append(verdict.waitMs())
	segment.columns[columnFullInSeconds].Append(int64(cached.fullInSeconds))
	segment.columns[columnLabel].Append(int64(internLabel(&segment.labels, verdict.Label)))
	if len(segment.ids) == segmentRows {
		q.reusableColumns = segment.columns
		for i := range q.reusableColumns {
			q.reusableColumns[i].Reset()
		}
		segment.pack()
	}
	q.index.Add(hash, q.oldestPosition()+uint32(q.count))
	q.count++
}

func (q *requestQueue) isOldestExpired(nowMs int64) bool {
	return q.count > 0 && q.segments[0].isExpired(q.expiredCount, nowMs)
}

// expire removes up to maxCount expired rows. It works in batches, whose index slots are prefetched
// together.
func (q *requestQueue) expire(nowMs int64, maxCount int, shares *shareTable) {
	var hashes [64]table.Hash
	for maxCount > 0 && q.isOldestExpired(nowMs) {
		batchSize := 0
		for ; batchSize < min(len(hashes), maxCount, q.count); batchSize++ {
			segment, row := q.locateRow(q.oldestPosition() + uint32(batchSize))
			if !segment.isExpired(row, nowMs) {
				break
			}
			hashes[batchSize] = table.HashKey(&segment.ids[row].key)
		}
		q.index.Prefetch(hashes[:batchSize])
		for _, hash := range hashes[:batchSize] {
			q.releaseOldest(shares)
			q.popHashed(hash)
		}
		maxCount -= batchSize
	}
}

// releaseOldest subtracts the oldest row from its owner's share. It must be called before the row
// is popped.
func (q *requestQueue) releaseOldest(shares *shareTable) {
	if segment := &q.segments[0]; segment.owners != nil {
		shares.addRows(segment.ownerAt(q.expiredCount), -1)
	}
}

func (q *requestQueue) pop() { q.popHashed(table.HashKey(&q.segments[0].ids[q.expiredCount].key)) }

func (q *requestQueue) popHashed(oldest table.Hash) {
	q.index.Remove(oldest, q.oldestPosition())
	q.count--
	if q.expiredCount++; q.expiredCount == segmentRows {
		q.segments[0] = requestSegment{}
		q.segments, q.expiredCount, q.basePosition = q.segments[1:], 0, q.basePosition+segmentRows
	}
}

// queueSnapshot is an immutable view of a requestQueue.
type queueSnapshot struct {
	segments     []requestSegment
	expiredCount int
}

func (q *requestQueue) takeSnapshot() queueSnapshot {
	segments := slices.Clone(q.segments)
	if last := len(segments) - 1; last >= 0 && len(segments[last].ids) < segmentRows {
		segments[last].pack()
	}
	return queueSnapshot{segments, q.expiredCount}
}
