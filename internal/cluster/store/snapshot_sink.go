package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/disk"
)

var errSnapshotSuperseded = errors.New("a newer snapshot was installed concurrently")

// Create implements raft.SnapshotStore.
func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	sink := &snapshotSink{store: s, meta: raft.SnapshotMeta{
		Version: version, ID: formatSnapshotName(index), Index: index, Term: term,
		Configuration: configuration, ConfigurationIndex: configurationIndex,
	}}
	var err error
	path := filepath.Join(s.directory, sink.meta.ID)
	if sink.file, err = renameio.NewPendingFile(path, renameio.WithTempDir(s.directory)); err != nil {
		return nil, sink.reportFailure(err)
	}
	sink.buffer = bufio.NewWriterSize(&disk.IncrementalSyncWriter{File: sink.file.File}, snapshotBufferBytes)
	appendMetadata := func(buf []byte) []byte { return append(buf, encodeMetadata(&sink.meta)...) }
	if _, err := binenc.WriteFrame(sink.buffer, nil, appendMetadata); err != nil {
		return nil, errors.Join(sink.reportFailure(err), sink.Cancel())
	}
	return sink, nil
}

// snapshotSink is a snapshot being written.
type snapshotSink struct {
	store    *Snapshots
	meta     raft.SnapshotMeta
	file     *renameio.PendingFile
	buffer   *bufio.Writer
	checksum uint32
}

func (s *snapshotSink) ID() string    { return s.meta.ID }
func (s *snapshotSink) Cancel() error { return s.file.Cleanup() }

func (s *snapshotSink) Write(p []byte) (int, error) {
	n, err := s.buffer.Write(p)
	s.checksum, s.meta.Size = crc32.Update(s.checksum, castagnoli, p[:n]), s.meta.Size+int64(n)
	return n, s.reportFailure(err)
}

func (s *snapshotSink) Close() error {
	snapshots := s.store
	if err := s.commitFile(); err != nil {
		return errors.Join(s.reportFailure(err), s.Cancel())
	}
	snapshots.mu.Lock()
	obsolete := snapshots.latest
	if obsolete.Index > s.meta.Index {
		obsolete = s.meta
	} else {
		snapshots.latest = s.meta
	}
	latest := snapshots.latest
	snapshots.mu.Unlock()
	if obsolete.ID != "" && obsolete.ID != latest.ID {
		if err := os.Remove(filepath.Join(snapshots.directory, obsolete.ID)); err != nil {
			return s.reportFailure(err)
		}
	}
	if latest.ID != s.meta.ID {
		return errSnapshotSuperseded
	}
	return nil
}

func (s *snapshotSink) commitFile() error {
	if err := binary.Write(s.buffer, binary.LittleEndian, s.checksum); err != nil {
		return err
	}
	if err := s.buffer.Flush(); err != nil {
		return err
	}
	if err := s.file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return disk.SyncDirectory(s.store.directory)
}

func (s *snapshotSink) reportFailure(err error) error {
	if err != nil {
		err = fmt.Errorf("cannot write a snapshot: %w", err)
		s.store.onFailure(err)
	}
	return err
}
