package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// StoredEvidence is the ledger of a stopped node, completed from its Raft log.
type StoredEvidence struct {
	Ledger *ledger.Ledger
	// UnconfirmedCount is the number of additional records that the log produces. They are
	// not in Ledger: a checkpoint over an uncommitted entry could contradict the cluster's.
	UnconfirmedCount uint64

	cleanups []func() error
}

// OpenStoredEvidence locks dataDirectory until Close, and leaves its ledger unchanged.
// It sets options.Directory to a temporary directory.
func OpenStoredEvidence(ctx context.Context, dataDirectory string, options ledger.Options) (*StoredEvidence, error) {
	lock, err := lockStoppedNode(dataDirectory)
	if err != nil {
		return nil, err
	}
	evidence := &StoredEvidence{cleanups: []func() error{lock.Close}}
	if err := evidence.openLedger(ctx, dataDirectory, options); err != nil {
		return nil, errors.Join(err, evidence.Close())
	}
	return evidence, nil
}

func (e *StoredEvidence) openLedger(ctx context.Context, dataDirectory string, options ledger.Options) (err error) {
	if options.Directory, err = os.MkdirTemp("", "quorumgate-evidence-"); err != nil {
		return err
	}
	e.cleanups = append(e.cleanups, func() error { return os.RemoveAll(options.Directory) })
	if e.Ledger, err = ledger.OpenOverlay(filepath.Join(dataDirectory, "ledger"), options); err != nil {
		return err
	}
	e.cleanups = append(e.cleanups, e.Ledger.Close)
	stored, err := openOfflineStore(dataDirectory)
	if err != nil {
		return err
	}
	return errors.Join(e.replayLog(ctx, stored), stored.Close())
}

// replayLog derives the records after the snapshot. A node deletes those from its ledger
// at startup, and does not derive them again until it has a quorum.
func (e *StoredEvidence) replayLog(ctx context.Context, stored *store.Store) error {
	committedCount := e.Ledger.CommittedCount()
	state, resumePoint, err := readLatestSnapshot(stored.Snapshots)
	if err == nil && resumePoint != nil {
		err = e.Ledger.Resume(resumePoint)
	}
	if err != nil {
		return err
	}
	appendRecord := func(record *fsm.Record) {
		if record.Number < committedCount {
			e.Ledger.Append(record)
		} else {
			e.UnconfirmedCount++
		}
	}
	var results []fsm.Result
	return visitEntriesAfterSnapshot(stored, func(log *raft.Log) error {
		err := ctx.Err()
		if err != nil {
			return err
		}
		if command, ok := decodeEnvelope(log); ok {
			if results, err = state.Apply(command.entry, results[:0], appendRecord); err != nil {
				return fmt.Errorf("log entry %d: %w", log.Index, err)
			}
		} else if log.Type == raft.LogConfiguration {
			state.RecordMembers(describeMembers(raft.DecodeConfiguration(log.Data)), appendRecord)
		}
		// Append drops records that arrive faster than the disk can write them.
		return e.Ledger.Sync()
	})
}

// Close deletes the temporary files and unlocks the data directory.
func (e *StoredEvidence) Close() (err error) {
	for _, cleanup := range slices.Backward(e.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}
