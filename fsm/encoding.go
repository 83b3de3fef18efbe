package fsm

import (
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// This file contains the encoding helpers that commands, results, records and snapshots share.

func appendList[T any](buf []byte, items []T, appendItem func(*T, []byte) []byte) []byte {
	buf = binenc.AppendCount(buf, len(items))
	for i := range items {
		buf = appendItem(&items[i], buf)
	}
	return buf
}

func readList[T any](r *binenc.Reader, readItem func(*binenc.Reader) T) []T {
	var items []T
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		items = append(items, readItem(r))
	}
	return items
}

func appendInts(buf []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		buf = binenc.AppendInt(buf, n)
	}
	return buf
}

func appendKey(key *table.Key, buf []byte) []byte { return append(buf, key[:]...) }

func readKey(r *binenc.Reader) (key table.Key) {
	r.ReadFull(key[:])
	return key
}

// readRowCount decodes a number of rows.
func readRowCount(r *binenc.Reader) int { return int(r.IntInRange(0, 1<<31-1)) }

func appendCalendar(buf []byte, c bucket.Calendar) []byte {
	return appendInts(buf, c.OffsetMs, c.SetBackAtMs, c.SetBackByMs)
}

func readCalendar(r *binenc.Reader) bucket.Calendar {
	return bucket.Calendar{
		OffsetMs:    r.IntInRange(-maxTimeMs, maxTimeMs),
		SetBackAtMs: r.IntInRange(0, maxTimeMs),
		SetBackByMs: r.IntInRange(0, maxTimeMs),
	}
}
