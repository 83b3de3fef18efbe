package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// snapshot is stored as the state machine's snapshot, followed by one frame with index and resumePoint.
type snapshot struct {
	index uint64
	state *fsm.Snapshot
	// resumePoint is the ledger's position at index.
	resumePoint []byte
	ledger      *ledger.Ledger
}

func newSnapshot(index uint64, state *fsm.State, records *ledger.Ledger) *snapshot {
	return &snapshot{index: index, state: state.Snapshot(), resumePoint: records.CreateResumePoint(), ledger: records}
}

// Persist implements raft.FSMSnapshot. The caller closes or cancels sink.
func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	// The ledger must be durable first: after compaction, its records cannot be derived from the log again.
	if err := s.ledger.Sync(); err != nil {
		return err
	}
	if err := s.state.Save(sink); err != nil {
		return err
	}
	_, err := binenc.WriteFrame(sink, nil, func(buf []byte) []byte {
		return binenc.AppendBytes(binenc.AppendUint(buf, s.index), s.resumePoint)
	})
	return err
}

// Release implements raft.FSMSnapshot.
func (s *snapshot) Release() {}

func readSnapshot(source io.Reader) (state *fsm.State, index uint64, resumePoint []byte, err error) {
	if state, err = fsm.Restore(source); err != nil {
		return nil, 0, nil, err
	}
	frame, err := binenc.ReadFrame(source, new(bytes.Buffer), maxMessageBytes)
	if err != nil {
		return nil, 0, nil, fmt.Errorf("snapshot: %w", err)
	}
	reader := binenc.NewReader(frame)
	return state, reader.Uint(), reader.Bytes(), reader.Close()
}

// snapshotter triggers snapshots by the size of the log. Raft's own trigger counts
// entries, whose sizes vary by a factor of a thousand.
type snapshotter struct {
	*localNode
	raft    raftNode
	machine *machine
}

// runSnapshotLoop takes a snapshot whenever the log since the last one exceeds its threshold.
func (s *snapshotter) runSnapshotLoop() {
	const checkInterval = 100 * time.Millisecond
	// This ratio keeps snapshot writes a fixed fraction of log writes, at any state size.
	const logBytesPerSnapshotByte = 4
	// Jitter makes it unlikely that a quorum of nodes takes snapshots at the same time.
	jitter := 1 + rand.Float64()/2
	for sleep.For(s.ctx, checkInterval) {
		s.checkLedger()
		previous := s.store.Snapshots.Latest()
		thresholdBytes := max(s.options.SnapshotThresholdBytes, logBytesPerSnapshotByte*previous.Size)
		if float64(s.machine.bytesSinceSnapshot.Load()) < jitter*float64(thresholdBytes) {
			continue
		}
		if err := s.takeSnapshot(previous.Index); err != nil && s.ctx.Err() == nil {
			s.options.Logger.Warn("taking a snapshot failed", "error", err)
		}
		jitter = 1 + rand.Float64()/2
	}
}

// checkLedger fails the node if the ledger cannot be synced, since the log could then never be compacted.
func (s *snapshotter) checkLedger() {
	if err := s.options.Ledger.FatalErr(); err != nil {
		s.fail(err)
	}
	if s.options.Ledger.NeedsReplay() {
		s.fail(fmt.Errorf("%w: the ledger is missing records that must be replayed from the log", ErrRestart))
	}
}

// takeSnapshot retains the newer half of the entries after previousIndex. They are larger
// than the snapshot, so a follower that receives the snapshot can then catch up from the log.
func (s *snapshotter) takeSnapshot(previousIndex uint64) error {
	config := s.raft.ReloadableConfig()
	config.TrailingLogs = max(1, (s.raft.LastIndex()-previousIndex)/2)
	return errors.Join(s.raft.ReloadConfig(config), awaitFuture(s.ctx, s.raft.Snapshot()))
}
