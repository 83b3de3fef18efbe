package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/quorumgate/quorumgate/fsm"
)

// ProveInclusion returns the RFC 6962 inclusion proof of the record at position, and the frontier of the tree
// that the proof refers to. That is the largest tree with no gap after position.
func (l *Ledger) ProveInclusion(ctx context.Context, position uint64) (hashes [][]byte, tree Span, err error) {
	size := l.Size()
	leafResult, err := l.Read(
		ctx,
		ReadRequest{From: position, To: min(position+1, size), Visit: func(_, _ *fsm.Record) bool { return false }},
	)
	if err != nil {
		return nil, Span{}, err
	}
	if leafResult.Pruned.Count > 0 {
		return nil, Span{}, fmt.Errorf("%w: record %d was a denial or a repeat, and has been pruned",
			ErrNotStored, position)
	}
	// This filter matches no record, so the read only collects the hashes after position.
	suffixResult, err := l.Read(ctx, ReadRequest{From: position + 1, To: size, Filter: Filter{SinceMs: math.MaxInt64}})
	if errors.Is(err, ErrNotStored) || err == nil && suffixResult.StartFrontier.End != position+1 {
		suffixResult = ReadResult{EndFrontier: leafResult.EndFrontier}
	} else if err != nil {
		return nil, Span{}, err
	}

	// The siblings on a leaf's path to the root are the subtrees of the spans before and after the leaf.
	subtreeRoots := map[compact.NodeID][]byte{}
	suffix := Span{Begin: position + 1, End: suffixResult.EndFrontier.End, Hashes: suffixResult.OmittedHashes}
	for _, side := range []Span{leafResult.StartFrontier, suffix} {
		for i, node := range compact.RangeNodes(side.Begin, side.End, nil) {
			subtreeRoots[node] = side.Hashes[i][:]
		}
	}
	nodes, err := proof.Inclusion(position, suffixResult.EndFrontier.End)
	if err != nil {
		return nil, Span{}, err
	}
	for _, node := range nodes.IDs {
		hashes = append(hashes, subtreeRoots[node])
	}
	hashes, err = nodes.Rehash(hashes, rfc6962.DefaultHasher.HashChildren)
	return hashes, suffixResult.EndFrontier, err
}

// Size returns the number of records in the tree.
func (l *Ledger) Size() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.builder.span.End
}
