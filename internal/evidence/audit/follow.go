package audit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	// CursorSuffix is appended to an archive's path to name its cursor file.
	CursorSuffix = ".cursor"
	pollInterval = 500 * time.Millisecond
	// commitInterval limits the work that is repeated after a crash during a long catch-up.
	commitInterval = 2 * time.Second
	tailBytes      = 256
)

// cursorFile is the JSON content of an archive's cursor file.
type cursorFile struct {
	Cursor
	Filter api.EvidenceFilter `json:"filter"`
	// Bytes is the size of the archive at the cursor. TailSHA256 is the hash of the tailBytes before that
	// offset, which prevents truncating a different file by mistake.
	Bytes      int64  `json:"bytes"`
	TailSHA256 string `json:"tail_sha256"`
}

// archive is a file that pages are appended to.
type archive struct {
	exporter            *Exporter
	path, name          string
	file                *os.File
	committedAt         time.Time
	hasUncommittedPages bool
}

// Follow appends new pages to the archive at path until ctx is canceled. It resumes after an earlier call,
// even one that crashed. Nodes track the archive's progress under name. If the file is moved away, Follow
// continues in a new file.
func (e *Exporter) Follow(ctx context.Context, path, name string) error {
	lock := flock.New(path + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("another export is following into %s", path)
	}
	defer lock.Close()
	e.isFollowing = true
	a := &archive{exporter: e, path: path, name: name}
	for failing := false; ctx.Err() == nil; sleep.For(ctx, pollInterval) {
		err := a.appendNewPages(ctx)
		if isPermanentError(err) && !errors.Is(err, context.Canceled) {
			return err
		}
		if err != nil && !failing && ctx.Err() == nil {
			e.warn("%v; trying again", err)
		}
		failing = err != nil
	}
	return nil
}

func (a *archive) appendNewPages(ctx context.Context) (err error) {
	if a.file, err = os.OpenFile(a.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	defer a.file.Close()
	if err := a.restoreCursor(); err != nil {
		return err
	}
	var writeErr error
	err = a.exporter.exportNewPages(ctx, func(page []byte) error {
		a.hasUncommittedPages = true
		if _, writeErr = a.file.Write(page); writeErr == nil && time.Since(a.committedAt) > commitInterval {
			writeErr = a.commitProgress(ctx)
		}
		return writeErr
	})
	if writeErr == nil && a.hasUncommittedPages {
		writeErr = a.commitProgress(ctx)
	}
	if writeErr != nil {
		return writeErr
	}
	return err
}

// restoreCursor loads the cursor file, and truncates the archive to its size at the last commit.
func (a *archive) restoreCursor() error {
	size, err := a.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	var saved cursorFile
	switch text, err := os.ReadFile(a.path + CursorSuffix); {
	case errors.Is(err, os.ErrNotExist) && size > 0:
		return fmt.Errorf("%s is not empty, and its cursor file %s is missing; specify a new file",
			a.path, a.path+CursorSuffix)
	case errors.Is(err, os.ErrNotExist):
		return a.saveCursor()
	case err != nil:
		return err
	default:
		if err := json.Unmarshal(text, &saved); err != nil {
			return fmt.Errorf("reading %s: %w", a.path+CursorSuffix, err)
		}
	}
	if saved.Filter != a.exporter.Filter {
		return fmt.Errorf(
			"%s was started with another filter; use the same filter, with --since as a time and "+
				"not a duration, or specify a new file",
			a.path,
		)
	}
	a.exporter.cursor = saved.Cursor
	if size == 0 && saved.Bytes > 0 {
		a.exporter.cursor.KnownPolicies = nil
		return a.saveCursor()
	}
	if tail, err := a.hashTail(saved.Bytes); err != nil || tail != saved.TailSHA256 {
		return fmt.Errorf("%s is not the file that %s describes; move it away to continue in a new file",
			a.path, a.path+CursorSuffix)
	}
	if size == saved.Bytes {
		return nil
	}
	return a.file.Truncate(saved.Bytes)
}

func (a *archive) hashTail(end int64) (string, error) {
	tail := make([]byte, min(end, tailBytes))
	_, err := a.file.ReadAt(tail, end-int64(len(tail)))
	return fsm.Digest(sha256.Sum256(tail)).String(), err
}

// saveCursor syncs the archive and then atomically replaces the cursor file.
func (a *archive) saveCursor() (err error) {
	saved := cursorFile{Cursor: a.exporter.cursor, Filter: a.exporter.Filter}
	if err := a.file.Sync(); err != nil {
		return err
	}
	if saved.Bytes, err = a.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	if saved.TailSHA256, err = a.hashTail(saved.Bytes); err != nil {
		return err
	}
	text, err := json.Marshal(&saved, json.Deterministic(true))
	if err != nil {
		return err
	}
	return renameio.WriteFile(a.path+CursorSuffix, append(text, '\n'), 0o600)
}

// commitProgress saves the cursor, and only then reports the position to the nodes.
func (a *archive) commitProgress(ctx context.Context) error {
	if err := a.saveCursor(); err != nil {
		return err
	}
	e := a.exporter
	failures := make([]error, len(e.Ledgers))
	callAllNodes(ctx, e.Ledgers, func(ctx context.Context, i int, l *client.Ledger) {
		if !e.unreachableURLs[l.URL()] {
			failures[i] = l.NoteFollower(ctx, a.name, e.cursor.Next[api.LogLedger])
		}
	})
	a.committedAt, a.hasUncommittedPages = time.Now(), false
	for _, err := range failures {
		// An unavailable node receives the position at the next commit.
		if isPermanentError(err) {
			return fmt.Errorf("reporting the position of archive %q: %w", a.name, err)
		}
	}
	return nil
}
