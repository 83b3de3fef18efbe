package export

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// statementTitle is the first line of a statement. It contains spaces, which a checkpoint's first line cannot,
// so a signed statement is never a valid checkpoint.
const statementTitle = "quorumgate export page v1"

// Statement is the signed description of a page: the query, the range and an index of the lines.
type Statement struct {
	Origin string            `json:"origin"`
	Node   string            `json:"node"`
	AtMs   int64             `json:"at_ms"`
	Query  api.EvidenceQuery `json:"query"`
	// The next six fields repeat those of api.PageTrailer.
	From          uint64   `json:"from"`
	To            uint64   `json:"to"`
	Last          bool     `json:"last"`
	Policies      []uint64 `json:"policies,omitzero"`
	PrunedDenials uint64   `json:"pruned_denials,omitzero"`
	FrontierSize  uint64   `json:"frontier_size,omitzero"`
	// PrunedFromMs and PrunedToMs are the earliest and latest calendar times of the pruned records.
	PrunedFromMs int64 `json:"pruned_from_ms,omitzero"`
	PrunedToMs   int64 `json:"pruned_to_ms,omitzero"`
	// OldestAtMs is the time of the node's oldest record. It is set only if the page starts after Query.From.
	OldestAtMs int64 `json:"oldest_at_ms,omitzero"`
	// Index encodes an IndexEntry for each line, which lets a verifier identify a modified line.
	// ReceiptsSHA256 is the hash of all receipts, which proves that no line was modified.
	Index          []byte `json:"index"`
	ReceiptsSHA256 string `json:"receipts_sha256"`
}

// IndexEntry identifies a line by its position and the first bytes of its receipt.
type IndexEntry struct {
	Position      uint64
	ReceiptPrefix [4]byte
}

// PageIndex accumulates the index entries and receipts of a page's lines.
type PageIndex struct {
	Entries  []IndexEntry
	Receipts []fsm.Digest
}

// Add appends the entry for one line.
func (p *PageIndex) Add(position uint64, receipt *fsm.Digest) {
	p.Entries = append(p.Entries, IndexEntry{position, [4]byte(receipt[:])})
	p.Receipts = append(p.Receipts, *receipt)
}

// HashReceipts returns the hex SHA-256 of the concatenated receipts.
func (p *PageIndex) HashReceipts() string {
	hash := sha256.New()
	for i := range p.Receipts {
		hash.Write(p.Receipts[i][:])
	}
	return fsm.Digest(hash.Sum(nil)).String()
}

// encodeEntries encodes each entry as a position delta and a receipt prefix.
func (p *PageIndex) encodeEntries() (index []byte) {
	var previous uint64
	for _, entry := range p.Entries {
		index = append(binenc.AppendInt(index, int64(entry.Position-previous)), entry.ReceiptPrefix[:]...)
		previous = entry.Position
	}
	return index
}

// DecodeIndex returns the entries encoded in s.Index.
func (s *Statement) DecodeIndex() (entries []IndexEntry) {
	var entry IndexEntry
	for r := binenc.NewReader(s.Index); r.More(); entries = append(entries, entry) {
		entry.Position += uint64(r.Int())
		r.ReadFull(entry.ReceiptPrefix[:])
	}
	return entries
}

// VerifyStatement verifies the signature of signed with key, and parses the statement.
func VerifyStatement(signed string, key ed25519.PublicKey) (*Statement, error) {
	text, origin, err := verifyNote(signed, key)
	if err != nil {
		return nil, err
	}
	var statement Statement
	body, hasTitle := strings.CutPrefix(text, statementTitle+"\n")
	if !hasTitle || json.Unmarshal([]byte(body), &statement) != nil || statement.Origin != origin {
		return nil, errors.New("the signed text is not a page statement")
	}
	return &statement, nil
}

// Checkpoint is the content of a signed C2SP checkpoint: the size and root hash of a tree.
type Checkpoint struct {
	Origin string
	Size   uint64
	Root   fsm.Digest
}

// VerifyCheckpoint verifies the signature of signed with key, and parses the checkpoint.
func VerifyCheckpoint(signed string, key ed25519.PublicKey) (Checkpoint, error) {
	text, origin, err := verifyNote(signed, key)
	if err != nil {
		return Checkpoint{}, err
	}
	if lines := strings.Split(text, "\n"); len(lines) > 3 && lines[0] == origin {
		size, sizeErr := strconv.ParseUint(lines[1], 10, 64)
		root, rootErr := base64.StdEncoding.DecodeString(lines[2])
		if sizeErr == nil && rootErr == nil && len(root) == sha256.Size {
			return Checkpoint{Origin: origin, Size: size, Root: fsm.Digest(root)}, nil
		}
	}
	return Checkpoint{}, errors.New("the signed text is not a checkpoint")
}

// anyOriginVerifiers is a note.Verifiers that accepts one key under any name, so that a caller does not need
// to know the ledger's origin.
type anyOriginVerifiers ed25519.PublicKey

func (k anyOriginVerifiers) Verifier(name string, hash uint32) (note.Verifier, error) {
	verifier, err := ledger.NewVerifier(name, ed25519.PublicKey(k))
	if err != nil {
		return nil, err
	}
	return note.VerifierList(verifier).Verifier(name, hash)
}

func verifyNote(signed string, key ed25519.PublicKey) (text, origin string, err error) {
	opened, err := note.Open([]byte(signed), anyOriginVerifiers(key))
	if _, isOtherKey := errors.AsType[*note.UnverifiedNoteError](err); isOtherKey {
		return "", "", errors.New("it is not signed with this key; is that the ledger.pub of the right cluster?")
	}
	if err != nil {
		return "", "", fmt.Errorf("its signature is invalid: %w", err)
	}
	return opened.Text, opened.Sigs[0].Name, nil
}
