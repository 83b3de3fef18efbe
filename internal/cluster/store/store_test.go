package store

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
)

func openTestStore(directory string) (*Store, error) {
	return Open(Options{
		Directory:       directory,
		OnFailure:       func(error) {},
		ShouldSyncAsync: func(entries []*raft.Log) bool { return entries[0].Index%2 == 0 },
		UpdateAnchor: func(entries []*raft.Log) (Anchor, bool) {
			return Anchor{Term: 1, ClusterMs: int64(entries[0].Index)}, true
		},
	})
}

func requireNoError(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newEntry(index, term uint64, sizeBytes int) *raft.Log {
	data := make([]byte, sizeBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(index)}).Read(data)
	return &raft.Log{Index: index, Term: term, Data: data}
}

func writeSnapshot(t testing.TB, s *Store, index, term uint64) {
	configuration := raft.Configuration{Servers: []raft.Server{{ID: "n1/a", Address: "n1/a"}}}
	sink, err := s.Snapshots.Create(1, index, term, configuration, 1, nil)
	requireNoError(t, err)
	_, err = sink.Write(newEntry(index, term, 3000).Data)
	requireNoError(t, err, sink.Close())
}

// storeContents is everything that can be read from a store.
type storeContents struct {
	id       string
	term     uint64
	anchor   Anchor
	entries  []raft.Log
	snapshot []byte
}

func readContents(t testing.TB, s *Store) storeContents {
	contents := storeContents{id: s.Stable.ID(), anchor: s.Log.Anchor()}
	contents.term, _ = s.Stable.GetUint64([]byte("term"))
	for index, last := s.Log.readBounds(); index > 0 && index <= last; index++ {
		var entry raft.Log
		requireNoError(t, s.Log.GetLog(index, &entry))
		contents.entries = append(contents.entries, entry)
	}
	if id := s.Snapshots.Latest().ID; id != "" {
		_, data, err := s.Snapshots.Open(id)
		requireNoError(t, err)
		contents.snapshot, err = io.ReadAll(data)
		requireNoError(t, err, data.Close())
	}
	return contents
}

// newPopulatedDirectory returns a data directory after appends, a compaction and a truncation.
func newPopulatedDirectory(t testing.TB) (string, storeContents) {
	directory := t.TempDir()
	s, err := openTestStore(directory)
	requireNoError(t, err)
	for index, sizeBytes := range []int{10, 20, 30, 40, 50, 1, 8000, 8001, 17_000, 60, 70, 80} {
		requireNoError(t, s.Log.StoreLog(newEntry(uint64(index+1), 1, sizeBytes)))
	}
	writeSnapshot(t, s, 4, 1)
	requireNoError(
		t,
		s.Log.DeleteRange(1, 4),
		s.Log.DeleteRange(11, 12),
		s.Stable.SetUint64([]byte("term"), 2),
		s.Log.StoreLog(newEntry(11, 2, 5)),
	)
	contents := readContents(t, s)
	requireNoError(t, s.Close())
	return directory, contents
}

func TestContentsPersistAcrossReopen(t *testing.T) {
	directory, expected := newPopulatedDirectory(t)
	s, err := openTestStore(directory)
	requireNoError(t, err)
	defer s.Close()
	actual := readContents(t, s)
	if !reflect.DeepEqual(actual, expected) ||
		len(actual.entries) != 7 || actual.term != 2 || actual.anchor.ClusterMs != 11 {
		t.Errorf("the reopened store has %d entries, term %d, anchor %+v",
			len(actual.entries), actual.term, actual.anchor)
	}
	large := newEntry(12, 2, 3<<20)
	var entry raft.Log
	requireNoError(t, s.Log.StoreLog(large), s.Log.GetLog(12, &entry))
	if !bytes.Equal(entry.Data, large.Data) {
		t.Error("a large entry was read back with different data")
	}
}

// Corruption of a free page is harmless. Any other corruption must be detected.
func TestCorruptionIsDetectedOrHarmless(t *testing.T) {
	directory, expected := newPopulatedDirectory(t)
	random := rand.New(rand.NewPCG(3, 4))
	for _, name := range []string{logFile, filepath.Join(snapshotsDirectory, formatSnapshotName(4))} {
		original, err := os.ReadFile(filepath.Join(directory, name))
		requireNoError(t, err)
		original = original[:min(len(original), len(bytes.TrimRight(original, "\x00"))/4096*4096+4096)]
		detectedCount := 0
		for attempt := range 90 {
			corrupted := bytes.Clone(original)
			switch offset := random.IntN(len(original)); attempt % 3 {
			case 0:
				corrupted = corrupted[:offset]
			case 1:
				corrupted[offset] ^= 1 << random.IntN(8)
			default:
				corrupted[offset/4096*4096+offset%80] ^= 1 << random.IntN(8) // A page's header.
			}
			copyDir := t.TempDir()
			requireNoError(
				t,
				os.CopyFS(copyDir, os.DirFS(directory)),
				os.WriteFile(filepath.Join(copyDir, name), corrupted, 0o600),
			)
			s, err := openTestStore(copyDir)
			if errors.Is(err, ErrCorrupt) {
				detectedCount++
				continue
			}
			if requireNoError(t, err); !reflect.DeepEqual(readContents(t, s), expected) {
				t.Fatalf("attempt %d on %s: corruption was not detected", attempt, name)
			}
			requireNoError(t, s.Close())
		}
		if detectedCount == 0 {
			t.Errorf("no corruption of %s was detected", name)
		}
	}
}

func TestMissingFileIsReportedAsCorruption(t *testing.T) {
	for _, name := range []string{logFile, snapshotsDirectory} {
		directory, _ := newPopulatedDirectory(t)
		requireNoError(t, os.RemoveAll(filepath.Join(directory, name)))
		if _, err := openTestStore(directory); !errors.Is(err, ErrCorrupt) {
			t.Errorf("without %s: %v", name, err)
		}
	}
}

func TestLogThatConflictsWithSnapshotIsDeleted(t *testing.T) {
	directory, _ := newPopulatedDirectory(t)
	s, err := openTestStore(directory)
	requireNoError(t, err)
	writeSnapshot(t, s, 9, 3)
	requireNoError(t, s.Close())
	s, err = openTestStore(directory)
	requireNoError(t, err)
	defer s.Close()
	if first, last := s.Log.readBounds(); first != 0 || last != 0 {
		t.Errorf("the log has indexes %d to %d", first, last)
	}
}

func TestMultiStepCompactionDeletesExactRange(t *testing.T) {
	directory := t.TempDir()
	s, err := openTestStore(directory)
	requireNoError(t, err)
	var entries []*raft.Log
	for index := range uint64(1000) {
		entries = append(entries, newEntry(index+1, 1, 100))
	}
	requireNoError(t, s.Log.StoreLogs(entries))
	writeSnapshot(t, s, 990, 1)
	requireNoError(t, s.Log.DeleteRange(1, 900), s.Close())
	s, err = openTestStore(directory)
	requireNoError(t, err)
	defer s.Close()
	if first, last := s.Log.readBounds(); first != 901 || last != 1000 {
		t.Errorf("the log has indexes %d to %d", first, last)
	}
	slow := computeStepEntries(128, 4*compactionStepDuration, compactionStepDuration)
	fast := computeStepEntries(16, 0, compactionStepDuration)
	if slow != 32 || fast != 32 {
		t.Errorf("a slow step is followed by one of %d entries, and a fast one by %d", slow, fast)
	}
}

func FuzzChecksummedValues(f *testing.F) {
	configuration := raft.Configuration{Servers: []raft.Server{{ID: "n1/a"}}}
	f.Add(encodeMetadata(&raft.SnapshotMeta{Index: 4, Configuration: configuration}))
	f.Fuzz(func(t *testing.T, content []byte) {
		// A valid checksum lets the input reach the metadata decoder.
		meta, err := decodeMetadata(encodeWithChecksum(nil, func(buf []byte) []byte { return append(buf, content...) }))
		if err == nil {
			if decoded, err := decodeMetadata(encodeMetadata(meta)); err != nil || !reflect.DeepEqual(decoded, meta) {
				t.Errorf("%+v was decoded as %+v, %v", meta, decoded, err)
			}
		}
		_, err = decodeWithChecksum(content, nil)
		if err != nil && !errors.Is(err, errChecksum) && !errors.Is(err, fsm.ErrNewerFormat) {
			t.Errorf("unexpected error: %v", err)
		}
	})
}
