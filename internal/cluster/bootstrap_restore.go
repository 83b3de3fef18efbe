package cluster

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/cluster/backup"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// restoreBackup stores the backup at path as the first snapshot, and then fails the node with
// ErrRestart. Raft reads a snapshot only at startup, and then sends it to the other members.
//
// The snapshot has no clock anchor, so cluster time resumes at the backup's last timestamp.
// Buckets do not refill for the time since the backup, nor are they charged for that time's usage.
func (b *bootstrapper) restoreBackup(path string, configuration raft.Configuration) error {
	err := b.storeFirstSnapshot(path, configuration)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; a backup starts a cluster only once, so if this cluster has run before, "+
			"restore into a new directory", err)
	}
	if err != nil {
		err = fmt.Errorf("restoring: %w", err)
		b.fail(err)
		return err
	}
	// A second restore of this file would start a second history with the same ledger origin.
	if err := os.Remove(path); err != nil {
		b.options.Logger.Warn("the backup has been restored; delete its copy in this node's directory", "error", err)
	}
	b.fail(fmt.Errorf("%w: the backup has been restored", ErrRestart))
	return nil
}

func (b *bootstrapper) storeFirstSnapshot(path string, configuration raft.Configuration) error {
	const index, term = 1, 1
	records := b.options.Ledger
	restored, err := backup.Read(path, records)
	if err != nil {
		return err
	}
	state, description := restored.State, describeRestore(restored, records.Frontier())
	err = state.InitializeRestoredCluster(b.options.PolicyKeys, b.options.Tokens.All, description, records.Append)
	if err != nil {
		return err
	}
	state.RecordMembers(describeMembers(configuration), records.Append)
	first := newSnapshot(index, state, records)
	sink, err := b.store.Snapshots.Create(raft.SnapshotVersionMax, index, term, configuration, index, nil)
	if err != nil {
		return err
	}
	if err := first.Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

// describeRestore returns the text of the restore record. It identifies the Merkle tree that
// the new ledger extends by origin, size and root, as a checkpoint does.
func describeRestore(restored *backup.Backup, tree ledger.Span) string {
	root := tree.Root()
	return fmt.Sprintf("restored: origin=%s size=%d root=%s backup_sha256=%s node=%s recovered=%t",
		LedgerOrigin(restored.ClusterID), tree.End, base64.StdEncoding.EncodeToString(root[:]),
		restored.SHA256, restored.Node, restored.Recovered)
}

// LedgerOrigin returns the name of a cluster's ledger in its checkpoints.
func LedgerOrigin(clusterID string) string { return "quorumgate/" + clusterID }
