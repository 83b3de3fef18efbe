package ledger

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// Defaults for Options.MaxAge and Options.MaxBytes.
const (
	DefaultMaxAge   = 30 * 24 * time.Hour
	DefaultMaxBytes = 10 << 30
)

// Options configure a Ledger.
type Options struct {
	// Directory contains the ledger's files and nothing else. Open creates it if necessary.
	Directory string
	// Origin identifies the ledger in checkpoints. It must be the same on every node of a cluster, and must
	// not contain spaces or plus signs.
	Origin string
	// Node is this node's name.
	Node string
	// Key signs checkpoints.
	Key ed25519.PrivateKey
	// Records are pruned when they are older than MaxAge or the ledger is larger than MaxBytes.
	MaxAge   time.Duration
	MaxBytes int64
	// DisablePruning keeps every record, regardless of MaxAge, MaxBytes and free disk space.
	DisablePruning bool
	Logger         *slog.Logger
	// Peers returns the names of the other nodes. Dial connects to the listener that a node passed to Serve.
	Peers func() []string
	Dial  func(ctx context.Context, node string) (net.Conn, error)
}

// Ledger is one node's copy of the record history. Append, CreateResumePoint and Resume must be called from
// the goroutine that applies the Raft log. The other methods are safe for concurrent use.
type Ledger struct {
	options Options
	signer  *signer
	writer  *writer
	// lastErr is the error that Err returns if the writer has not failed.
	lastErr atomic.Pointer[error]
	// calendarMs is the last value passed to SetCalendarTime.
	calendarMs  atomic.Int64
	needsReplay atomic.Bool

	// filesMu is held to add or remove a file outside the writer. Append never acquires it. The lock order is
	// filesMu, replaceMu, mu.
	filesMu sync.Mutex
	// replaceMu is write-locked to replace the content of a segment file, and read-locked to read one.
	replaceMu sync.RWMutex

	mu sync.Mutex
	// isStarted is false until the position at which the Raft log resumes is known.
	isStarted bool
	builder   segmentBuilder
	// prefetchBuffer is scratch memory for PrefetchCallers.
	prefetchBuffer []uint32
	// active is the segment being built, and the last element of segments. It is nil if the write queue was
	// full when the segment started; the builder's blocks are then dropped.
	active      *segment
	activeSince time.Time
	// pendingHeader is the header frame of the active segment, until its file creation is queued.
	pendingHeader []byte
	segments      []*segment
	// quarantined contains the first position of each corrupt file.
	quarantined []uint64
	// obsoleteFiles maps each path that is pending deletion to its first position.
	obsoleteFiles map[string]uint64
	// droppedRange covers the records that were not written locally and exist only in the Raft log and on
	// peers.
	droppedRange gap
	// sequenceErr is set when Append receives a record out of order.
	sequenceErr error
	state       persistedState
	// stateChanged is true if state differs from the state file.
	stateChanged bool
	// budgetBytes is MaxBytes, or less if free disk space is low.
	budgetBytes int64

	// fileGeneration is incremented whenever a segment path may refer to different content, which invalidates
	// cloned segments and cached scanners.
	fileGeneration uint64
	cachedScanners []cachedScanner

	errorQueue errorQueue
	errorLog   errorLog

	repairSignal    chan struct{}
	ctx             context.Context
	cancel          context.CancelFunc
	backgroundTasks sync.WaitGroup
}

// Open opens the ledger in options.Directory. Its records are not readable until the first call to Append,
// CreateResumePoint or Resume establishes the position at which the Raft log resumes.
func Open(options Options) (*Ledger, error) {
	options.MaxAge = cmp.Or(options.MaxAge, DefaultMaxAge)
	options.MaxBytes = cmp.Or(options.MaxBytes, DefaultMaxBytes)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	signer, err := newSigner(options.Origin, options.Key)
	if err != nil {
		return nil, err
	}
	l := &Ledger{options: options, signer: signer, budgetBytes: options.MaxBytes, repairSignal: make(chan struct{}, 1)}
	l.calendarMs.Store(math.MaxInt64)
	l.errorLog = errorLog{
		directory: options.Directory,
		node:      options.Node,
		maxBytes:  options.MaxBytes / errorLogBytesDivisor,
		maxAge:    options.MaxAge,
	}
	l.obsoleteFiles = map[string]uint64{}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.writer = newWriter(options.Directory, options.Logger, l.setFinalized)
	if err = l.loadDirectory(); err == nil {
		err = l.freeSpaceAtStart()
	}
	if err != nil {
		l.cancel()
		return nil, fmt.Errorf("opening the ledger in %s: %w", options.Directory, err)
	}
	l.backgroundTasks.Go(func() { l.writer.runLoop(l.ctx) })
	l.backgroundTasks.Go(func() {
		l.runPeriodically(maintenanceInterval, "the ledger cannot be pruned", l.runMaintenance)
	})
	l.backgroundTasks.Go(func() {
		l.runPeriodically(errorFlushInterval, "the error log cannot be written", l.writeErrors)
	})
	l.backgroundTasks.Go(l.runScrubLoop)
	l.backgroundTasks.Go(l.runRepairLoop)
	return l, nil
}

// Err returns the reason that the ledger cannot be written, or nil.
func (l *Ledger) Err() error {
	if err := l.writer.err(); err != nil {
		return err
	}
	if blockingErr := l.lastErr.Load(); blockingErr != nil {
		return *blockingErr
	}
	return nil
}

// FatalErr returns a failure that only a restart can clear, or nil. The node must
// then exit, because it can take no snapshot and its Raft log would grow without bound.
func (l *Ledger) FatalErr() error {
	if err := l.writer.fatalErr(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sequenceErr
}

// Sync blocks until every record before the last resume point is on disk.
func (l *Ledger) Sync() error {
	if err := l.writer.waitUntilDrained(l.ctx); err != nil {
		return err
	}
	return l.Err()
}

// Close finalizes the active segment and stops the background goroutines.
func (l *Ledger) Close() error {
	if l.ctx.Err() != nil {
		return nil
	}
	l.mu.Lock()
	l.rotateSegment()
	l.mu.Unlock()
	err := l.writer.waitUntilDrained(l.ctx)
	l.cancel()
	l.backgroundTasks.Wait()
	return errors.Join(err, l.writeErrors(), l.saveState())
}

func (l *Ledger) segmentPath(first uint64) string {
	return filepath.Join(l.options.Directory, formatSegmentName(first))
}

// Node returns this node's name.
func (l *Ledger) Node() string { return l.options.Node }

// Origin returns Options.Origin.
func (l *Ledger) Origin() string { return l.options.Origin }

// cloneSegment returns a copy of stored, tagged with the current file generation. The caller must hold l.mu.
func (l *Ledger) cloneSegment(stored *segment) segment {
	s := *stored
	s.fileGeneration = l.fileGeneration
	return s
}

// runPeriodically calls task every interval until the ledger is closed. It logs failureMessage for the first
// of consecutive failures.
func (l *Ledger) runPeriodically(interval time.Duration, failureMessage string, task func() error) {
	for failing := false; sleep.For(l.ctx, interval); {
		err := task()
		if err != nil && !failing {
			l.options.Logger.Error(failureMessage, "error", err)
		}
		failing = err != nil
	}
}
