package cluster

import (
	"context"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/cluster/backup"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// PrepareBackup snapshots a state that includes every verdict and change completed before
// the call, and returns a function that writes it. It does not block decisions. Its errors
// are *UnavailableError.
func (n *Node) PrepareBackup(ctx context.Context, clusterID string) (write func(io.Writer) error, err error) {
	ctx, cancel := context.WithDeadline(ctx, n.newDeadline())
	defer cancel()
	barrier := n.proposer.submitOnce(newCall())
	for ; barrier.status != statusCommitted; barrier = n.proposer.submitOnce(newCall()) {
		if !sleep.For(ctx, retryInterval) {
			return nil, &UnavailableError{Reason: n.health.describeMissingQuorum()}
		}
	}
	if !n.machine.awaitApplied(ctx, barrier.index, retryInterval) {
		return nil, &UnavailableError{Reason: reasonCatchingUp}
	}
	current, header := n.machine.snapshotForBackup(), backup.Header{ClusterID: clusterID, Node: n.options.Name}
	return func(out io.Writer) error {
		return backup.NewWriter(out, header, current.state, current.resumePoint).Close()
	}, nil
}

// RecoverBackup writes a backup of a stopped node's snapshot and of every log entry after it.
// Without a quorum it cannot tell which entries were committed. Including an uncommitted one is
// safe: it charges only callers whose error said that the request may have been applied.
//
// Unlike raft.RecoverCluster, it does not rewrite the Raft configuration. The old cluster
// can therefore still restart, and never meets a node with a conflicting configuration.
func RecoverBackup(dataDirectory string, header backup.Header, out io.Writer) error {
	lock, err := lockStoppedNode(dataDirectory)
	if err != nil {
		return err
	}
	defer lock.Close()
	stored, err := openOfflineStore(dataDirectory)
	if err != nil {
		return err
	}
	defer stored.Close()
	lastIndex, err := stored.Log.LastIndex()
	if err != nil {
		return err
	}
	if max(lastIndex, stored.Snapshots.Latest().Index) == 0 {
		return fmt.Errorf("%s is empty: its node never joined a cluster", dataDirectory)
	}
	state, resumePoint, err := readLatestSnapshot(stored.Snapshots)
	if err != nil {
		return err
	}
	header.Recovered = true
	writer := backup.NewWriter(out, header, state.Snapshot(), resumePoint)
	err = visitEntriesAfterSnapshot(stored, func(log *raft.Log) error {
		if command, ok := decodeEnvelope(log); ok {
			writer.AddEntry(command.entry)
		} else if log.Type == raft.LogConfiguration {
			writer.AddMembers(describeMembers(raft.DecodeConfiguration(log.Data)))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return writer.Close()
}
