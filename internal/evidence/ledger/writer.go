package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/disk"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	// maxQueuedBytes is checked when a segment starts, so the queue can exceed it by at most one segment.
	maxQueuedBytes = 32 << 20
	maxFreeBuffers = 8
	// writebackBytes limits the dirty data of the open file. On a journaling file system, more could delay the
	// next sync of the Raft log.
	writebackBytes     = 1 << 20
	writeRetryInterval = 250 * time.Millisecond
	// writeFailureTimeout is how long a task is retried before its failure is fatal.
	writeFailureTimeout = time.Minute
)

var errClosed = errors.New("the ledger is closed")

// writeTask is one disk operation. If removePath is set, it deletes that file. Otherwise it appends data to
// the open file, after creating createPath if that is set. If finalizedSegment is set, it then syncs and
// closes the file.
type writeTask struct {
	removePath, createPath string
	data                   []byte
	finalizedSegment       *segment
}

// writer executes tasks in order on one goroutine, and retries a failed task until it succeeds.
type writer struct {
	directory   string
	logger      *slog.Logger
	onFinalized func(*segment)
	failure     atomic.Pointer[error]
	taskSignal  chan struct{}
	freeBuffers chan []byte

	mu                            sync.Mutex
	queue                         []writeTask
	queuedBytes                   int
	enqueuedCount, completedCount uint64
	// progress is closed and replaced after every attempt.
	progress chan struct{}
	// fatalAt is when the current failure becomes fatal. It is zero without a failure.
	fatalAt time.Time

	file                       *os.File
	fileBytes, writebackOffset int64
	// syncFailure is permanent: after a failed fsync the kernel may have dropped the dirty pages, and a second
	// fsync would not report that.
	syncFailure error
}

func newWriter(directory string, logger *slog.Logger, onFinalized func(*segment)) *writer {
	return &writer{
		directory:   directory,
		logger:      logger,
		onFinalized: onFinalized,
		taskSignal:  make(chan struct{}, 1),
		freeBuffers: make(chan []byte, maxFreeBuffers),
		progress:    make(chan struct{}),
	}
}

func (w *writer) enqueue(t writeTask) {
	w.mu.Lock()
	w.queue = append(w.queue, t)
	w.queuedBytes += cap(t.data)
	w.enqueuedCount++
	w.mu.Unlock()
	notifyWaiter(w.taskSignal)
}

// notifyWaiter sends on c without blocking. If a signal is already pending, the call has no effect.
func notifyWaiter(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *writer) hasCapacity() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queuedBytes < maxQueuedBytes
}

// acquireBuffer returns a recycled block buffer. If none is free, it allocates a full-size buffer only if
// isBusy is true, so that a queue of small blocks uses little memory.
func (w *writer) acquireBuffer(isBusy bool) []byte {
	select {
	case block := <-w.freeBuffers:
		return block
	default:
	}
	if isBusy {
		return make([]byte, 0, targetBlockBytes+targetBlockBytes/32)
	}
	return nil
}

func (w *writer) err() error {
	if failure := w.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fatalErr returns the current failure if it is a sync failure or has lasted for writeFailureTimeout.
func (w *writer) fatalErr() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fatalAt.IsZero() || time.Now().Before(w.fatalAt) {
		return nil
	}
	return w.err()
}

// waitUntilDrained blocks until the tasks enqueued so far have completed, or one of them fails.
func (w *writer) waitUntilDrained(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for target := w.enqueuedCount; w.completedCount < target; {
		if err := w.err(); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return errClosed
		}
		progress := w.progress
		w.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		w.mu.Lock()
	}
	return nil
}

func (w *writer) runLoop(ctx context.Context) {
	defer func() { _ = w.file.Close() }()
	for ctx.Err() == nil {
		t, ok := w.peekTask()
		if !ok {
			select {
			case <-w.taskSignal:
			case <-ctx.Done():
			}
			continue
		}
		err := w.executeTask(t)
		w.recordTaskResult(t, err)
		if err != nil {
			sleep.For(ctx, writeRetryInterval)
		}
	}
}

func (w *writer) peekTask() (writeTask, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return writeTask{}, false
	}
	return w.queue[0], true
}

// recordTaskResult publishes the result of an attempt, and removes t from the queue if err is nil.
func (w *writer) recordTaskResult(t writeTask, err error) {
	if err != nil {
		err = fmt.Errorf("the ledger cannot be written: %w", err)
		if w.failure.Swap(&err) == nil {
			w.logger.Error("the ledger cannot be written", "error", errors.Unwrap(err))
		}
	} else if w.failure.Swap(nil) != nil {
		w.logger.Info("the ledger can be written again")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.progress)
	w.progress = make(chan struct{})
	if err != nil {
		if w.syncFailure != nil {
			w.fatalAt = time.Now()
		} else if w.fatalAt.IsZero() {
			w.fatalAt = time.Now().Add(writeFailureTimeout)
		}
		return
	}
	w.fatalAt = time.Time{}
	w.queue[0] = writeTask{}
	w.queue, w.queuedBytes = w.queue[1:], w.queuedBytes-cap(t.data)
	w.completedCount++
	if cap(t.data) >= targetBlockBytes && len(w.freeBuffers) < cap(w.freeBuffers) {
		w.freeBuffers <- t.data
	}
}

// executeTask performs t. It is safe to retry after a failure at any step.
func (w *writer) executeTask(t writeTask) (err error) {
	if w.syncFailure != nil {
		return w.syncFailure
	}
	if t.removePath != "" {
		return removeFile(t.removePath)
	}
	if t.createPath != "" && w.file == nil {
		if w.file, err = os.OpenFile(t.createPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
		w.fileBytes, w.writebackOffset = 0, 0
	}
	if _, err := w.file.WriteAt(t.data, w.fileBytes); err != nil {
		return err
	}
	w.fileBytes += int64(len(t.data))
	if t.finalizedSegment != nil {
		return w.finalizeFile(t.finalizedSegment)
	}
	if alignedBytes := w.fileBytes &^ (writebackBytes - 1); alignedBytes > w.writebackOffset {
		startWriteback(w.file, w.writebackOffset, alignedBytes-w.writebackOffset)
		w.writebackOffset = alignedBytes
	}
	return nil
}

func (w *writer) finalizeFile(s *segment) error {
	if err := errors.Join(w.file.Sync(), w.file.Close(), disk.SyncDirectory(w.directory)); err != nil {
		w.syncFailure = fmt.Errorf("syncing a segment: %w", err)
		return w.syncFailure
	}
	w.file = nil
	w.onFinalized(s)
	return nil
}
