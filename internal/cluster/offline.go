package cluster

import (
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
)

// lockStoppedNode locks an existing data directory, and fails if its node is running.
func lockStoppedNode(dataDirectory string) (io.Closer, error) {
	if !store.Exists(dataDirectory) {
		return nil, fmt.Errorf("%s is not a node's data directory", dataDirectory)
	}
	lock, err := store.Lock(dataDirectory)
	if err != nil {
		return nil, fmt.Errorf("%w; the node must be stopped", err)
	}
	return lock, nil
}

// openOfflineStore opens a locked data directory for reading.
func openOfflineStore(dataDirectory string) (*store.Store, error) {
	// OnFailure can be ignored because the failing call also returns the error.
	return store.Open(store.Options{Directory: dataDirectory, OnFailure: func(error) {}})
}

// readLatestSnapshot returns an empty state and a nil resumePoint if there is no snapshot.
func readLatestSnapshot(snapshots *store.Snapshots) (state *fsm.State, resumePoint []byte, err error) {
	latest := snapshots.Latest()
	if latest.Index == 0 {
		return fsm.New(), nil, nil
	}
	_, source, err := snapshots.Open(latest.ID)
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	state, _, resumePoint, err = readSnapshot(source)
	return state, resumePoint, err
}

// visitEntriesAfterSnapshot calls visit for each log entry after the latest snapshot, in
// order, and stops at the first error.
func visitEntriesAfterSnapshot(stored *store.Store, visit func(*raft.Log) error) error {
	lastIndex, err := stored.Log.LastIndex()
	for index := stored.Snapshots.Latest().Index + 1; index <= lastIndex && err == nil; index++ {
		var log raft.Log
		if err = stored.Log.GetLog(index, &log); err == nil {
			err = visit(&log)
		}
	}
	return err
}
