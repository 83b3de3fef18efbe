package export

import (
	"context"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// BuildProof returns the inclusion proof of the record at position, with the signed checkpoint that it refers
// to.
func BuildProof(ctx context.Context, l *ledger.Ledger, position uint64) (api.Proof, error) {
	hashes, tree, err := l.ProveInclusion(ctx, position)
	if err != nil {
		return api.Proof{}, err
	}
	proof := api.Proof{Position: position}
	for _, hash := range hashes {
		proof.Hashes = append(proof.Hashes, fsm.Digest(hash).String())
	}
	proof.Checkpoint, err = l.SignCheckpoint(tree)
	return proof, err
}

// DescribeLedger returns the status and signed checkpoint of l. It first flushes the error log, so that the
// status counts every ERROR response so far.
func DescribeLedger(l *ledger.Ledger) (api.Evidence, error) {
	l.FlushErrors()
	checkpoint, err := l.SignCheckpoint(l.Frontier())
	return api.Evidence{
		Node:         l.Node(),
		Origin:       l.Origin(),
		Checkpoint:   checkpoint,
		LedgerStatus: ConvertStatus(l.Status()),
	}, err
}

// ConvertStatus returns status in the format of the HTTP API.
func ConvertStatus(status ledger.Status) api.LedgerStatus {
	converted := api.LedgerStatus{
		Records: status.Records, Root: status.Root,
		OldestPosition: status.OldestPosition, OldestAtMs: status.OldestAtMs,
		Bytes: status.Bytes, MaxBytes: status.MaxBytes, MaxAgeMs: status.MaxAgeMs,
		PrunedDenials: status.PrunedDenials, Errors: status.Errors, DroppedErrors: status.DroppedErrors,
		Warnings: status.Warnings,
	}
	for _, gap := range status.Gaps {
		converted.Gaps = append(converted.Gaps, api.Range(gap))
	}
	for _, follower := range status.Followers {
		converted.Followers = append(converted.Followers, api.Follower(follower))
	}
	return converted
}
