package ledger

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestSpanMatchesCompactRange(t *testing.T) {
	factory := compact.RangeFactory{Hash: rfc6962.DefaultHasher.HashChildren}
	frontier, fullRange := NewSpan(0), factory.NewEmptyRange(0)
	leaf := func(n uint64) *fsm.Digest { return new(fsm.ComputeDigest(fmt.Sprint(n))) }
	const size = 37
	for n := range uint64(size) {
		_ = fullRange.Append(leaf(n)[:], nil)
	}
	expectedRoot, _ := fullRange.GetRootHash(nil)
	for begin := range uint64(size) {
		span, expected := NewSpan(begin), factory.NewEmptyRange(begin)
		for n := begin; n < size; n++ {
			span.AppendLeaf(leaf(n))
			_ = expected.Append(leaf(n)[:], nil)
			if fmt.Sprintf("%x", expected.Hashes()) != fmt.Sprint(span.Hashes) {
				t.Fatalf("span from %d to %d differs", begin, n+1)
			}
		}
		joined := frontier.Clone()
		joined.AppendSpan(&span)
		if root := joined.Root(); !bytes.Equal(root[:], expectedRoot) {
			t.Fatalf("the root differs when joined at %d", begin)
		}
		frontier.AppendLeaf(leaf(begin))
	}
}
