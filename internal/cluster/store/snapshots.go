package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// A snapshot file is a checksummed metadata frame, the state, and a CRC-32C of the
// state. raft.FileSnapshotStore would not checksum the metadata, and would
// sync the state in one burst that stalls the log on the same disk.
const (
	snapshotSuffix      = ".snap"
	maxMetadataBytes    = 1 << 16
	snapshotBufferBytes = 256 << 10
)

// Snapshots implements raft.SnapshotStore. It retains only the latest snapshot, because
// the log entries after an older one have been compacted.
type Snapshots struct {
	directory string
	onFailure func(error)

	mu     sync.Mutex
	latest raft.SnapshotMeta
}

func openSnapshots(directory string, onFailure func(error)) (*Snapshots, error) {
	s := &Snapshots{directory: directory, onFailure: onFailure}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if strings.HasSuffix(file.Name(), snapshotSuffix) {
			s.latest.ID = file.Name() // Names sort by index.
		}
	}
	if s.latest.ID != "" {
		meta, state, err := s.openVerified(s.latest.ID)
		if err != nil {
			return nil, err
		}
		s.latest = *meta
		_ = state.Close() // The file is open only for reading.
	}
	for _, file := range files {
		if file.Name() != s.latest.ID {
			err = errors.Join(err, os.Remove(filepath.Join(directory, file.Name())))
		}
	}
	return s, err
}

// Latest returns the snapshot's metadata. Its Index is zero when there is none.
func (s *Snapshots) Latest() raft.SnapshotMeta {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// List implements raft.SnapshotStore.
func (s *Snapshots) List() ([]*raft.SnapshotMeta, error) {
	if latest := s.Latest(); latest.Index > 0 {
		return []*raft.SnapshotMeta{&latest}, nil
	}
	return nil, nil
}

// Open implements raft.SnapshotStore. It verifies the entire file first, because
// the data may be sent to another node.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, state, err := s.openVerified(id)
	if err != nil && id == s.Latest().ID {
		s.onFailure(err)
	}
	return meta, state, err
}

func (s *Snapshots) openVerified(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	file, err := os.Open(filepath.Join(s.directory, id))
	if err != nil {
		return nil, nil, err
	}
	meta, state, err := verifySnapshot(file)
	if err != nil {
		return nil, nil, errors.Join(newReadError("snapshot "+id, err), file.Close())
	}
	meta.ID = id
	return meta, struct {
		io.Reader
		io.Closer
	}{bufio.NewReaderSize(state, snapshotBufferBytes), file}, nil
}

func verifySnapshot(file *os.File) (*raft.SnapshotMeta, io.Reader, error) {
	metadata, err := binenc.ReadFrame(file, new(bytes.Buffer), maxMetadataBytes)
	if err != nil {
		return nil, nil, err
	}
	meta, err := decodeMetadata(metadata)
	if err != nil {
		return nil, nil, err
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, nil, err
	}
	end, err := file.Seek(-crc32.Size, io.SeekEnd)
	if err != nil {
		return nil, nil, err
	}
	var expectedChecksum uint32
	if err := binary.Read(file, binary.LittleEndian, &expectedChecksum); err != nil {
		return nil, nil, err
	}
	meta.Size = end - start
	hasher := crc32.New(castagnoli)
	if _, err := io.Copy(hasher, io.NewSectionReader(file, start, max(0, meta.Size))); err != nil {
		return nil, nil, err
	}
	if meta.Size <= 0 || hasher.Sum32() != expectedChecksum {
		return nil, nil, errChecksum
	}
	return meta, io.NewSectionReader(file, start, meta.Size), nil
}

func encodeMetadata(meta *raft.SnapshotMeta) []byte {
	return encodeWithChecksum(nil, func(buf []byte) []byte {
		buf = binenc.AppendUint(binenc.AppendUint(buf, meta.Index), meta.Term)
		buf = binenc.AppendUint(buf, meta.ConfigurationIndex)
		for _, server := range meta.Configuration.Servers {
			buf = binenc.AppendBytes(binenc.AppendBytes(buf, string(server.ID)), string(server.Address))
			buf = append(buf, byte(server.Suffrage))
		}
		return buf
	})
}

func decodeMetadata(metadata []byte) (*raft.SnapshotMeta, error) {
	r, err := decodeWithChecksum(metadata, nil)
	if err != nil {
		return nil, err
	}
	meta := &raft.SnapshotMeta{
		Version:            raft.SnapshotVersionMax,
		Index:              r.Uint(),
		Term:               r.Uint(),
		ConfigurationIndex: r.Uint(),
	}
	for r.More() {
		server := raft.Server{
			ID:       raft.ServerID(r.Text()),
			Address:  raft.ServerAddress(r.Text()),
			Suffrage: raft.ServerSuffrage(r.Byte()),
		}
		meta.Configuration.Servers = append(meta.Configuration.Servers, server)
	}
	return meta, r.Err()
}

func formatSnapshotName(index uint64) string { return fmt.Sprintf("%020d%s", index, snapshotSuffix) }
