package store

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// All values share one checksummed row, so that a missing value is detected.
var stableKey = []byte("node")

const idKey = "id"

// Stable holds the node's ID, and Raft's term and vote.
type Stable struct {
	db  raft.StableStore
	log *Log

	mu     sync.Mutex
	values map[string][]byte
}

// ID returns the random identifier of this data directory.
func (s *Stable) ID() string {
	id, _ := s.Get([]byte(idKey))
	return string(id)
}

// Get implements raft.StableStore.
func (s *Stable) Get(key []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, ok := s.values[string(key)]
	if !ok {
		return nil, raftboltdb.ErrKeyNotFound
	}
	return value, nil
}

// Set implements raft.StableStore.
func (s *Stable) Set(key, value []byte) error {
	return s.log.runWrite(func() error {
		s.mu.Lock()
		values := maps.Clone(s.values)
		s.mu.Unlock()
		values[string(key)] = slices.Clone(value)
		if err := s.db.Set(stableKey, encodeStable(values)); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.values = values
		return nil
	})
}

// GetUint64 implements raft.StableStore.
func (s *Stable) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}

// SetUint64 implements raft.StableStore. It skips the write if the value is
// unchanged. A missing key counts as zero.
func (s *Stable) SetUint64(key []byte, value uint64) error {
	if stored, _ := s.GetUint64(key); stored == value {
		return nil
	}
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

func encodeStable(values map[string][]byte) []byte {
	return encodeWithChecksum(nil, func(buf []byte) []byte {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			buf = binenc.AppendBytes(binenc.AppendBytes(buf, key), values[key])
		}
		return buf
	})
}

func readStable(db raft.StableStore) (map[string][]byte, error) {
	row, err := db.Get(stableKey)
	if err != nil {
		return nil, err
	}
	r, err := decodeWithChecksum(row, nil)
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for r.More() {
		key := r.Text()
		values[key] = r.Bytes()
	}
	return values, r.Err()
}
