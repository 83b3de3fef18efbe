package faults

import (
	"errors"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
)

// Database is a store of Raft's log and votes.
type Database interface {
	raft.LogStore
	raft.StableStore
}

// applyDiskFault is called before a write: it blocks while the disk hangs, and fails if it is full.
func (i *Injector) applyDiskFault() error {
	for {
		switch i.Settings().Disk {
		case DiskHung:
			time.Sleep(SettingsPollInterval)
		case DiskFull:
			return syscall.ENOSPC
		default:
			return nil
		}
	}
}

// WrapDatabase applies the disk faults to the writes of db, and fails a write that
// returns before it is synced. It expects one write at a time.
func (i *Injector) WrapDatabase(db Database, dataDirectory string) Database {
	return &faultyDatabase{db, i, filepath.Join(dataDirectory, LogFile)}
}

type faultyDatabase struct {
	Database
	injector *Injector
	path     string
}

func (d *faultyDatabase) runWrite(transaction func() error) error {
	if err := d.injector.applyDiskFault(); err != nil {
		return err
	}
	if err := transaction(); err != nil {
		return err
	}
	return requireSynced(d.path)
}

func (d *faultyDatabase) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

func (d *faultyDatabase) StoreLogs(entries []*raft.Log) error {
	return d.runWrite(func() error { return d.Database.StoreLogs(entries) })
}

func (d *faultyDatabase) DeleteRange(from, to uint64) error {
	return d.runWrite(func() error { return d.Database.DeleteRange(from, to) })
}

func (d *faultyDatabase) Set(key, value []byte) error {
	return d.runWrite(func() error { return d.Database.Set(key, value) })
}

func (d *faultyDatabase) SetUint64(key []byte, value uint64) error {
	return d.runWrite(func() error { return d.Database.SetUint64(key, value) })
}

// WrapSnapshots is the equivalent of WrapDatabase for a snapshot store.
func (i *Injector) WrapSnapshots(store raft.SnapshotStore, dataDirectory string) raft.SnapshotStore {
	return &faultySnapshotStore{store, i, filepath.Join(dataDirectory, SnapshotsDir)}
}

type faultySnapshotStore struct {
	raft.SnapshotStore
	injector  *Injector
	directory string
}

func (s *faultySnapshotStore) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	if err := s.injector.applyDiskFault(); err != nil {
		return nil, err
	}
	inner, err := s.SnapshotStore.Create(version, index, term, configuration, configurationIndex, transport)
	if err != nil {
		return nil, err
	}
	return &faultySnapshotSink{inner, s}, nil
}

type faultySnapshotSink struct {
	raft.SnapshotSink
	store *faultySnapshotStore
}

func (s *faultySnapshotSink) Close() error {
	if err := s.store.injector.applyDiskFault(); err != nil {
		return errors.Join(err, s.Cancel())
	}
	if err := s.SnapshotSink.Close(); err != nil {
		return err
	}
	if err := requireSynced(filepath.Join(s.store.directory, s.ID())); err != nil {
		// Raft would only log an error, and try again.
		panic("snapshot " + s.ID() + ": " + err.Error())
	}
	return nil
}
