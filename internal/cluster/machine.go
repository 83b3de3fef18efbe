package cluster

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// entryOverheadBytes is the fixed cost of storing and replaying one entry, as an equivalent log size.
const entryOverheadBytes = 1024

// machine adapts fsm.State to raft.FSM, and passes its records to the ledger.
type machine struct {
	// maxLevel is the highest cluster level that this build can apply.
	maxLevel      uint64
	log           *store.Log
	dataDirectory string
	fail          func(error)
	ledger        *ledger.Ledger

	published atomic.Pointer[publishedView]
	// appliedIndex is the index of the last entry applied. Raft's AppliedIndex can be ahead of it.
	appliedIndex atomic.Uint64
	// bytesSinceSnapshot is the size, with overhead, of the entries applied since the last snapshot.
	bytesSinceSnapshot atomic.Int64
	// leaderTerm is the last term in which this node was the leader. Apply returns
	// results only for entries of that term, since no caller waits for others.
	leaderTerm atomic.Uint64

	mu    sync.Mutex
	state *fsm.State
	// isHalted is set when an entry cannot be applied. No later entry is applied.
	isHalted     bool
	captured     *capturedState
	resultBuffer []fsm.Result
}

// publishedView is a View, and a channel that is closed when a newer one is published.
type publishedView struct {
	view     *fsm.View
	replaced chan struct{}
}

// capturedState is the state as of an entry with envelope.captureState set.
type capturedState struct {
	index         uint64
	computeDigest func() fsm.Digest
}

// applyResponse is the value that Apply returns to the proposer.
type applyResponse struct {
	// isSkipped is true if decodeEnvelope rejected the entry, which then changed nothing.
	isSkipped bool
	results   []fsm.Result
}

func newMachine(options Options, log *store.Log, fail func(error)) *machine {
	m := &machine{
		maxLevel:      options.Level,
		log:           log,
		dataDirectory: options.DataDir,
		fail:          fail,
		ledger:        options.Ledger,
		state:         fsm.New(),
	}
	m.state.PrefetchCallers = m.ledger.PrefetchCallers
	m.ledger.SetCalendarTime(0)
	m.published.Store(&publishedView{m.state.View(), make(chan struct{})})
	return m
}

// Apply implements raft.FSM.
func (m *machine) Apply(log *raft.Log) any {
	syncFailed := m.log.AwaitSynced(log.Index) != nil
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isHalted = m.isHalted || syncFailed; m.isHalted {
		return nil
	}
	defer m.appliedIndex.Store(log.Index)
	m.bytesSinceSnapshot.Add(int64(len(log.Data)) + entryOverheadBytes)
	command, ok := decodeEnvelope(log)
	if !ok {
		return applyResponse{isSkipped: true}
	}
	var err error
	m.resultBuffer, err = m.state.Apply(command.entry, m.resultBuffer[:0], m.ledger.Append)
	if err != nil {
		m.haltNode(fmt.Errorf("log entry %d: %w", log.Index, err))
		return nil
	}
	timestamp := m.state.Summary().Timestamp
	m.ledger.SetCalendarTime(timestamp.ClusterMs + timestamp.CalendarOffsetMs)
	m.publishView()
	if command.captureState {
		m.captureState(log.Index)
	}
	if m.leaderTerm.Load() != log.Term {
		return nil
	}
	return applyResponse{results: slices.Clone(m.resultBuffer)}
}

// StoreConfiguration implements raft.ConfigurationStore.
func (m *machine) StoreConfiguration(index uint64, configuration raft.Configuration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isHalted {
		m.state.RecordMembers(describeMembers(configuration), m.ledger.Append)
		m.appliedIndex.Store(index)
	}
}

// Snapshot implements raft.FSM.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isHalted {
		return nil, errClosed
	}
	m.bytesSinceSnapshot.Store(0)
	return newSnapshot(m.appliedIndex.Load(), m.state, m.ledger), nil
}

// Restore implements raft.FSM.
func (m *machine) Restore(source io.ReadCloser) error {
	state, index, resumePoint, err := readSnapshot(source)
	if err == nil {
		err = m.ledger.Resume(resumePoint)
	}
	if err != nil {
		m.fail(err)
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state, m.captured, state.PrefetchCallers = state, nil, m.ledger.PrefetchCallers
	m.appliedIndex.Store(index)
	m.bytesSinceSnapshot.Store(0)
	m.publishView()
	return nil
}

// publishView publishes the state's View if it has changed. m.mu must be held.
func (m *machine) publishView() {
	view, previous := m.state.View(), m.published.Load()
	if view == previous.view {
		return
	}
	if view.Level > m.maxLevel {
		m.haltNode(fmt.Errorf("the cluster is at level %d and this build at %d, so the log may be %w",
			view.Level, m.maxLevel, fsm.ErrNewerFormat))
	} else if view.Level > previous.view.Level {
		if err := store.RaiseDirectoryVersion(m.dataDirectory, view.Level); err != nil {
			m.haltNode(err)
		} else {
			m.ledger.SetLevel(view.Level)
		}
	}
	m.published.Store(&publishedView{view, make(chan struct{})})
	close(previous.replaced)
}

// haltNode fails the node and stops applying entries. m.mu must be held.
func (m *machine) haltNode(cause error) {
	m.isHalted = true
	m.fail(cause)
}

// captureState retains the current state for computeStateDigest. m.mu must be held.
func (m *machine) captureState(index uint64) {
	const retention = 10 * time.Second
	m.captured = &capturedState{index, sync.OnceValue(m.state.Snapshot().Digest)}
	time.AfterFunc(retention, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.captured != nil && m.captured.index == index {
			m.captured = nil
		}
	})
}

// computeStateDigest returns the digest and index of the state captured at minIndex or
// later. If there is none, or minIndex is zero, it uses the current state.
func (m *machine) computeStateDigest(minIndex uint64) (fsm.Digest, uint64) {
	m.mu.Lock()
	captured := m.captured
	if captured == nil || minIndex == 0 || captured.index < minIndex {
		captured = &capturedState{m.appliedIndex.Load(), m.state.Snapshot().Digest}
	}
	m.mu.Unlock()
	return captured.computeDigest(), captured.index
}

func (m *machine) loadView() *fsm.View { return m.published.Load().view }

// awaitApplied polls every pollInterval, and reports whether index was applied before ctx was done.
func (m *machine) awaitApplied(ctx context.Context, index uint64, pollInterval time.Duration) bool {
	for m.appliedIndex.Load() < index {
		if !sleep.For(ctx, pollInterval) {
			return false
		}
	}
	return true
}

func (m *machine) readSummary() (summary fsm.Summary, appliedIndex uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Summary(), m.appliedIndex.Load()
}

func (m *machine) listRuleUsage() []fsm.RuleUsage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.ListRuleUsage()
}

func (m *machine) hasKeyTombstone(secretSHA256 *fsm.Digest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.HasKeyTombstone(secretSHA256)
}

func (m *machine) hasRequestRecord(request *fsm.Request) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.HasRequestRecord(request)
}

// snapshotForBackup is Snapshot without resetting bytesSinceSnapshot, since the log is not compacted.
func (m *machine) snapshotForBackup() *snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return newSnapshot(m.appliedIndex.Load(), m.state, m.ledger)
}
