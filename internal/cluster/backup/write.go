package backup

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

const (
	formatVersion   = 1
	magicLineFormat = "quorumgate backup %d\n"
	bufferBytes     = 256 << 10
)

// The frame kinds. The first byte of a frame is its kind.
const (
	frameHeader = iota + 1
	frameResumePoint
	frameEntry
	frameMembers
	frameEnd
)

// Header identifies the source of a backup.
type Header struct {
	ClusterID string `json:"cluster_id"`
	Node      string `json:"node"`
	// Recovered is true if the backup was read from a stopped node's disk, so its
	// last entries may never have been committed.
	Recovered bool `json:"recovered"`
}

// Writer writes one backup. It does nothing after its first error, which Close returns.
type Writer struct {
	out     io.Writer
	hasher  hash.Hash
	buffer  *bufio.Writer
	scratch []byte
	err     error
}

// NewWriter starts a backup with state and the ledger's resumePoint at that state.
// resumePoint is empty if the ledger has no records.
func NewWriter(out io.Writer, header Header, state *fsm.Snapshot, resumePoint []byte) *Writer {
	w := &Writer{out: out, hasher: sha256.New()}
	w.buffer = bufio.NewWriterSize(io.MultiWriter(out, w.hasher), bufferBytes)
	fmt.Fprintf(w.buffer, magicLineFormat, formatVersion)
	var headerJSON []byte
	headerJSON, w.err = json.Marshal(header)
	if w.writeFrame(frameHeader, headerJSON); w.err == nil {
		w.err = state.Save(w.buffer)
	}
	w.writeFrame(frameResumePoint, resumePoint)
	return w
}

// AddEntry appends an entry for fsm.State.Apply.
func (w *Writer) AddEntry(entry []byte) { w.writeFrame(frameEntry, entry) }

// AddMembers appends a description for fsm.State.RecordMembers.
func (w *Writer) AddMembers(description string) { w.writeFrame(frameMembers, []byte(description)) }

// Close ends the backup with its checksum.
func (w *Writer) Close() error {
	if w.writeFrame(frameEnd, nil); w.err == nil {
		w.err = w.buffer.Flush()
	}
	if w.err == nil {
		_, w.err = w.out.Write(w.hasher.Sum(nil))
	}
	return w.err
}

func (w *Writer) writeFrame(kind byte, body []byte) {
	if w.err == nil {
		w.scratch, w.err = binenc.WriteFrame(w.buffer, w.scratch, func(buf []byte) []byte {
			return append(append(buf, kind), body...)
		})
	}
}
