package audit

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

// MaxHistoryEvents limits the events in a RequestHistory.
const MaxHistoryEvents = 20

// RequestHistory contains the records of one request ID or receipt.
type RequestHistory struct {
	Events []Event `json:"events"`
	// OmittedCount is the number of matching records beyond MaxHistoryEvents.
	OmittedCount int `json:"more"`
	// SearchedFromMs is the start of the searched time range, or zero if the search started at cluster
	// bootstrap.
	SearchedFromMs int64 `json:"searched_from_ms"`
	// PrunedDenials counts the denials and repeats that could not be searched.
	PrunedDenials uint64 `json:"pruned_denials"`
}

// Event is one verified record.
type Event struct {
	Line   jsontext.Value `json:"record"`
	Record api.Record     `json:"-"`
	// Proof is nil for an ERROR response, which is not in the Merkle tree.
	Proof    *api.Proof `json:"proof,omitzero"`
	TreeSize uint64     `json:"tree_size,omitzero"`
}

// errFound stops a search by receipt at the first match.
var errFound = errors.New("found")

// FindHistory returns the verified records, among those that e selects, whose request ID is idOrReceipt. If
// there are none and idOrReceipt is a hex digest, it searches for a record with that receipt.
func (e *Exporter) FindHistory(
	ctx context.Context, key ed25519.PublicKey, idOrReceipt string,
) (*RequestHistory, error) {
	e.Filter.RequestIDSHA256 = fsm.ComputeDigest(idOrReceipt).String()
	history, err := e.collectHistory(ctx, key)
	if receipt, ok := fsm.ParseDigest(idOrReceipt); ok && !receipt.IsZero() && err == nil && len(history.Events) == 0 {
		e.Filter.RequestIDSHA256, e.Filter.ReceiptSHA256 = "", receipt.String()
		history, err = e.collectHistory(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	for i := range history.Events {
		if event := &history.Events[i]; event.Record.Kind != api.KindError {
			if err := event.verifyInclusion(ctx, e.nodes, key); err != nil {
				return nil, err
			}
		}
	}
	return history, nil
}

func (e *Exporter) collectHistory(ctx context.Context, key ed25519.PublicKey) (*RequestHistory, error) {
	history := &RequestHistory{}
	report, err := e.ExportAndVerify(ctx, VerifyOptions{
		Key: key,
		Visit: func(line *export.Line, text string) error {
			if line.Kind == api.KindPolicy ||
				line.Error != nil && line.Error.Dropped > 0 && e.Filter.ReceiptSHA256 == "" {
				return nil
			}
			if len(history.Events) == MaxHistoryEvents {
				history.OmittedCount++
				return nil
			}
			history.Events = append(history.Events, Event{Line: jsontext.Value(text)})
			return json.Unmarshal([]byte(text), &history.Events[len(history.Events)-1].Record)
		},
		OnPage: func() error {
			if e.Filter.ReceiptSHA256 != "" && len(history.Events) > 0 {
				return errFound
			}
			return nil
		},
	})
	if err != nil && !errors.Is(err, errFound) {
		return nil, err
	}
	history.SearchedFromMs, history.PrunedDenials = report.CoversFromMs, report.PrunedDenials
	return history, nil
}

// verifyInclusion fetches an inclusion proof from the first of nodes that has one, and verifies it with key.
func (event *Event) verifyInclusion(ctx context.Context, nodes []node, key ed25519.PublicKey) (err error) {
	var inclusionProof api.Proof
	for _, n := range nodes {
		if inclusionProof, err = n.Prove(ctx, event.Record.Position); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	checkpoint, err := export.VerifyCheckpoint(inclusionProof.Checkpoint, key)
	if err != nil {
		return fmt.Errorf("the proof's checkpoint is invalid: %w", err)
	}
	var hashes [][]byte
	for _, text := range inclusionProof.Hashes {
		hash, _ := fsm.ParseDigest(text)
		hashes = append(hashes, hash[:])
	}
	receipt, _ := fsm.ParseDigest(event.Record.ReceiptSHA256)
	position, root := event.Record.Position, checkpoint.Root[:]
	err = proof.VerifyInclusion(rfc6962.DefaultHasher, position, checkpoint.Size, receipt[:], hashes, root)
	if err != nil {
		return fmt.Errorf("the proof of record %d is invalid: %w", position, err)
	}
	event.Proof, event.TreeSize = &inclusionProof, checkpoint.Size
	return nil
}

// FetchLatestCheckpoint returns the verified checkpoint of the longest ledger.
func FetchLatestCheckpoint(
	ctx context.Context, ledgers []*client.Ledger, key ed25519.PublicKey,
) (signed string, err error) {
	e := Exporter{Ledgers: ledgers}
	if _, err := e.fetchNodeStatuses(ctx); err != nil {
		return "", err
	}
	var size uint64
	for _, n := range e.nodes {
		checkpoint, err := export.VerifyCheckpoint(n.Checkpoint, key)
		if err != nil {
			return "", fmt.Errorf("the checkpoint of %s is invalid: %w", n.Node, err)
		}
		if checkpoint.Size >= size {
			signed, size = n.Checkpoint, checkpoint.Size
		}
	}
	return signed, nil
}
