package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/quorumgate/quorumgate/fsm"
	"go.etcd.io/bbolt"

	"github.com/quorumgate/quorumgate/internal/lib/disk"
)

const (
	logFile            = "raft.db"
	snapshotsDirectory = "snapshots"
	lockFile           = "lock"
)

// ErrCorrupt is wrapped by errors for stored data that is missing or fails verification.
var ErrCorrupt = errors.New("the data directory is corrupt")

func newCorruptionError(format string, args ...any) error {
	return fmt.Errorf("%w: %s; empty the directory, start the node and run `quorumgate member add`",
		ErrCorrupt, fmt.Sprintf(format, args...))
}

// Options are a Store's directory and callbacks.
type Options struct {
	Directory string
	// OnFailure is called, from any goroutine, on corruption and on a failed write.
	OnFailure func(error)
	// UpdateAnchor is called before entries are stored. It returns the anchor to store
	// with them, or false to keep the current one.
	UpdateAnchor func([]*raft.Log) (Anchor, bool)
	// ShouldSyncAsync selects the entries that may be synced after StoreLogs returns. The
	// caller must not treat them as committed until Log.AwaitSynced returns.
	ShouldSyncAsync func([]*raft.Log) bool
	// Stopping, once closed, ends a compaction early. The next compaction deletes the remainder.
	Stopping <-chan struct{}
	// Wrap, if set, decorates the database to inject faults.
	WrapDatabase func(Database) Database
}

// Database is the part of raft-boltdb that the store uses. Each raft.Log in it is a row
// (see appendRows), not an entry. It has one writer at a time.
type Database interface {
	raft.LogStore
	raft.StableStore
}

// Store is an open data directory.
type Store struct {
	Log       *Log
	Stable    *Stable
	Snapshots *Snapshots

	db *raftboltdb.BoltStore
}

// Lock acquires the exclusive lock on a data directory, creating the directory if needed.
// It rejects a directory with a newer format version.
func Lock(directory string) (io.Closer, error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, fmt.Errorf("creating the data directory: %w", err)
	}
	lock := flock.New(filepath.Join(directory, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another process", directory)
	}
	if err := RaiseDirectoryVersion(directory, fsm.InitialLevel); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Exists reports whether a node has ever run in directory.
func Exists(directory string) bool {
	_, err := os.Stat(filepath.Join(directory, logFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Open verifies and opens a data directory that the caller has locked.
func Open(options Options) (*Store, error) {
	s := &Store{}
	if err := s.openFiles(options); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", options.Directory, err), s.Close())
	}
	return s, nil
}

func (s *Store) openFiles(options Options) (err error) {
	s.Snapshots, err = openSnapshots(filepath.Join(options.Directory, snapshotsDirectory), options.OnFailure)
	if err != nil {
		return err
	}
	path, snapshot := filepath.Join(options.Directory, logFile), s.Snapshots.Latest()
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if snapshot.Index > 0 {
			return newCorruptionError("there is a snapshot but no %s", logFile)
		}
		if err := createDatabase(path); err != nil {
			return err
		}
	}
	contents, err := verifyDatabase(path)
	if err != nil {
		return err
	}
	if contents.firstIndex > snapshot.Index+1 ||
		contents.lastIndex == 0 && snapshot.Index == 0 && contents.anchor != (Anchor{}) {
		return newCorruptionError("the snapshot that precedes the log is missing")
	}
	if s.db, err = openDatabase(path); err != nil {
		return err
	}
	var db Database = s.db
	if options.WrapDatabase != nil {
		db = options.WrapDatabase(db)
	}
	s.Log = newLog(db, contents, options)
	s.Stable = &Stable{db: db, log: s.Log, values: contents.values}
	// A crash can occur between installing a snapshot and deleting the log that it replaces.
	if contents.lastIndex > 0 && contents.firstIndex <= snapshot.Index &&
		!s.Log.HasEntry(snapshot.Index, snapshot.Term) {
		return s.Log.DeleteRange(contents.firstIndex, contents.lastIndex)
	}
	return nil
}

// createDatabase atomically creates a database with a new ID, so that a database
// without an ID is always corrupt.
func createDatabase(path string) error {
	temporaryPath := path + ".new"
	if err := os.RemoveAll(temporaryPath); err != nil {
		return err
	}
	db, err := openDatabase(temporaryPath)
	if err != nil {
		return err
	}
	id := make([]byte, 8)
	_, _ = rand.Read(id) // It never fails.
	err = errors.Join(
		db.Set(stableKey, encodeStable(map[string][]byte{idKey: hex.AppendEncode(nil, id)})),
		db.StoreLog(logTail{}.encodeRow()),
		db.Close(),
	)
	if err != nil {
		return fmt.Errorf("creating %s: %w", logFile, err)
	}
	if err := os.Rename(temporaryPath, path); err != nil {
		return err
	}
	directory := filepath.Dir(path)
	return errors.Join(disk.SyncDirectory(directory), disk.SyncDirectory(filepath.Dir(directory)))
}

func openDatabase(path string) (*raftboltdb.BoltStore, error) {
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, MsgpackUseNewTimeFormat: true, BoltOptions: &bbolt.Options{
		Timeout: time.Second,
		// The free list grows after compaction, and would be rewritten by every commit.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
		// Growing the mapping stalls writes. This is address space, not memory.
		InitialMmapSize: 1 << 30,
		NoStatistics:    true,
	}})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", logFile, err)
	}
	return db, nil
}

// HasEntry reports whether the snapshot or the log contains the committed entry at index and term.
func (s *Store) HasEntry(index, term uint64) bool {
	return s.Snapshots.Latest().Index >= index || s.Log.HasEntry(index, term)
}

// Close closes the database.
func (s *Store) Close() error {
	if s.db == nil {
		return nil
	}
	if s.Log != nil {
		s.Log.writeMu.Lock()
		defer s.Log.writeMu.Unlock()
	}
	return s.db.Close()
}
