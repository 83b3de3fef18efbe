package ledger

import (
	"crypto/sha256"
	"slices"

	"github.com/transparency-dev/merkle/compact"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Span represents the leaves [Begin, End) of the Merkle tree by the roots of the fewest perfect subtrees that
// cover them. A span that begins at zero is called a frontier. It is equivalent to compact.Range, but appends
// without allocating.
type Span struct {
	Begin, End uint64
	Hashes     []fsm.Digest
}

// NewSpan returns an empty span at position.
func NewSpan(position uint64) Span { return Span{Begin: position, End: position} }

// AppendLeaf appends one leaf hash.
func (s *Span) AppendLeaf(leaf *fsm.Digest) { s.pushSubtree(1, *leaf) }

// AppendSpan appends next, which must begin at s.End.
func (s *Span) AppendSpan(next *Span) {
	for i, node := range compact.RangeNodes(next.Begin, next.End, nil) {
		s.pushSubtree(1<<node.Level, next.Hashes[i])
	}
}

// pushSubtree appends the root of a subtree with width leaves, and merges it with its left siblings.
func (s *Span) pushSubtree(width uint64, hash fsm.Digest) {
	start, last := s.End, len(s.Hashes)
	s.End += width
	for ; start&width != 0 && start-width >= s.Begin; width <<= 1 {
		last--
		hash = hashChildren(&s.Hashes[last], &hash)
		start -= width
	}
	s.Hashes = append(s.Hashes[:last], hash)
}

// IsValid reports whether the number of hashes matches the span's range.
func (s *Span) IsValid() bool {
	return s.Begin <= s.End && len(s.Hashes) == compact.RangeSize(s.Begin, s.End)
}

// Root returns the root hash of the tree. s must be a frontier.
func (s *Span) Root() fsm.Digest {
	if len(s.Hashes) == 0 {
		return sha256.Sum256(nil)
	}
	root := s.Hashes[len(s.Hashes)-1]
	for i := len(s.Hashes) - 2; i >= 0; i-- {
		root = hashChildren(&s.Hashes[i], &root)
	}
	return root
}

// Clone returns a deep copy.
func (s *Span) Clone() Span { return Span{Begin: s.Begin, End: s.End, Hashes: slices.Clone(s.Hashes)} }

func hashChildren(left, right *fsm.Digest) fsm.Digest {
	var node [1 + 2*sha256.Size]byte
	node[0] = 1
	*(*fsm.Digest)(node[1:]) = *left
	*(*fsm.Digest)(node[1+sha256.Size:]) = *right
	return sha256.Sum256(node[:])
}

func (s *Span) appendBinary(buf []byte) []byte {
	buf = binenc.AppendUint(binenc.AppendUint(buf, s.Begin), s.End)
	for i := range s.Hashes {
		buf = append(buf, s.Hashes[i][:]...)
	}
	return buf
}

func readSpan(r *binenc.Reader) Span {
	s := Span{Begin: r.Uint(), End: r.Uint()}
	r.Require(s.Begin <= s.End)
	if r.Err() != nil {
		return Span{}
	}
	s.Hashes = make([]fsm.Digest, compact.RangeSize(s.Begin, s.End))
	for i := range s.Hashes {
		r.ReadFull(s.Hashes[i][:])
	}
	return s
}
