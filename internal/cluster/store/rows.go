package store

import (
	"errors"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Each bbolt commit rewrites the last leaf, which holds up to five rows however
// large they are. Splitting a large entry into chunks limits that write
// amplification. An entry's rows have consecutive keys, starting at index<<chunkBits.
const (
	chunkBits = 4
	maxChunks = 1 << chunkBits
	// Two chunks, with their row headers, fill a whole number of pages.
	chunkStepBytes   = 8192
	rowOverheadBytes = 192
)

func firstRowKey(index uint64) uint64 { return index << chunkBits }
func lastRowKey(index uint64) uint64  { return firstRowKey(index+1) - 1 }

// appendRows splits entry into rows. The first row has the chunk count in Term, and the
// entry's index, term, type and checksum in Extensions.
func appendRows(rows []*raft.Log, entry *raft.Log) []*raft.Log {
	chunkBytes := chunkStepBytes - rowOverheadBytes
	for chunkBytes*maxChunks < len(entry.Data) {
		chunkBytes += chunkStepBytes
	}
	chunkCount := max(1, (len(entry.Data)+chunkBytes-1)/chunkBytes)
	for chunk := range chunkCount {
		data := entry.Data[chunk*chunkBytes:]
		row := &raft.Log{Index: firstRowKey(entry.Index) + uint64(chunk), Data: data[:min(len(data), chunkBytes)]}
		rows = append(rows, row)
	}
	firstRow := rows[len(rows)-chunkCount]
	firstRow.Term = uint64(chunkCount)
	firstRow.Extensions = encodeWithChecksum(entry.Data, func(buf []byte) []byte {
		return append(binenc.AppendUint(binenc.AppendUint(buf, entry.Index), entry.Term), byte(entry.Type))
	})
	return rows
}

// readEntry reassembles and verifies the rows of an entry.
func readEntry(db raft.LogStore, index uint64, entry *raft.Log) error {
	var firstRow raft.Log
	if err := db.GetLog(firstRowKey(index), &firstRow); err != nil {
		return err
	}
	chunks := [][]byte{firstRow.Data}
	for chunk := uint64(1); chunk < min(firstRow.Term, maxChunks); chunk++ {
		var row raft.Log
		if err := db.GetLog(firstRowKey(index)+chunk, &row); err != nil {
			return err
		}
		chunks = append(chunks, row.Data)
	}
	data := slices.Concat(chunks...)
	r, err := decodeWithChecksum(firstRow.Extensions, data)
	if err != nil {
		return err
	}
	*entry = raft.Log{Index: r.Uint(), Term: r.Uint(), Type: raft.LogType(r.Byte()), Data: data}
	if entry.Index != index {
		return errors.New("it is stored under another entry's key")
	}
	return r.Close()
}

// Anchor pairs the timestamp of the last stored entry with this node's wall time, so
// that the node can estimate cluster time after a restart.
type Anchor struct {
	Term      uint64
	ClusterMs int64
	WallMs    int64
}

// logTail is the last row, rewritten with every append. It records the last
// index, so that a truncated log is detected.
type logTail struct {
	lastIndex uint64
	anchor    Anchor
}

const tailKey = math.MaxUint64

func (t logTail) encodeRow() *raft.Log {
	return &raft.Log{Index: tailKey, Data: encodeWithChecksum(nil, func(buf []byte) []byte {
		buf = binenc.AppendUint(binenc.AppendUint(buf, t.lastIndex), t.anchor.Term)
		return binenc.AppendInt(binenc.AppendInt(buf, t.anchor.ClusterMs), t.anchor.WallMs)
	})}
}

func readTail(db raft.LogStore) (logTail, error) {
	var row raft.Log
	if err := db.GetLog(tailKey, &row); err != nil {
		return logTail{}, err
	}
	r, err := decodeWithChecksum(row.Data, nil)
	if err != nil {
		return logTail{}, err
	}
	return logTail{lastIndex: r.Uint(), anchor: Anchor{Term: r.Uint(), ClusterMs: r.Int(), WallMs: r.Int()}}, r.Close()
}
