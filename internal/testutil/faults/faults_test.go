package faults

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTestInjector(t *testing.T, settings Settings) *Injector {
	t.Helper()
	path := filepath.Join(t.TempDir(), "faults.json")
	requireNoError(t, settings.Write(path))
	return NewInjector(path)
}

func newSyncDetectingDirectory(t *testing.T) string {
	t.Helper()
	directory := t.TempDir()
	if err := checkSyncDetection(filepath.Join(directory, "probe")); err != nil {
		t.Skip(err)
	}
	return directory
}

func TestDefaultBuildExcludesFaultInjection(t *testing.T) {
	const module = "github.com/quorumgate/quorumgate"
	for tags, expected := range map[string]bool{"": false, "faults": true} {
		command := exec.Command("go", "list", "-buildvcs=false", "-deps", "-tags="+tags, module+"/cmd/quorumgate")
		packages, err := command.Output()
		requireNoError(t, err)
		actual := slices.Contains(strings.Fields(string(packages)), module+"/internal/testutil/faults")
		if actual != expected {
			t.Errorf("with the tags %q, the binary includes this package: %v", tags, actual)
		}
	}
}

func TestOnlyInjectedBugOffsetsMonotonicClock(t *testing.T) {
	for _, bug := range []InjectedBug{"", WallClockRefill} {
		i := newTestInjector(t, Settings{WallOffsetMs: time.Hour.Milliseconds(), InjectedBug: bug})
		if ahead := time.Until(time.UnixMilli(i.WallMs())); ahead < 55*time.Minute || ahead > time.Hour {
			t.Errorf("the wall clock is %v ahead", ahead)
		}
		if moved := i.Monotonic() >= time.Hour; moved != (bug != "") {
			t.Errorf("with injected bug %q, the monotonic clock reads %v", bug, i.Monotonic())
		}
	}
}

func TestFullDiskFailsWritesAndHungDiskBlocksThem(t *testing.T) {
	i, entry := newTestInjector(t, Settings{Disk: DiskFull}), &raft.Log{Index: 1}
	db := i.WrapDatabase(raft.NewInmemStore(), t.TempDir())
	_, snapshotErr := i.WrapSnapshots(raft.NewInmemSnapshotStore(), t.TempDir()).
		Create(1, 1, 1, raft.Configuration{}, 1, nil)
	for _, err := range []error{
		db.StoreLog(entry), db.DeleteRange(1, 1), db.Set([]byte("k"), nil), db.SetUint64([]byte("k"), 1), snapshotErr,
	} {
		if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("a write to a full disk returned %v", err)
		}
	}

	i = newTestInjector(t, Settings{Disk: DiskHung})
	done := make(chan error)
	go func() { done <- i.WrapDatabase(raft.NewInmemStore(), "").StoreLog(entry) }()
	select {
	case err := <-done:
		t.Fatalf("a write to a hung disk returned %v", err)
	case <-time.After(10 * SettingsPollInterval):
	}
	requireNoError(t, Settings{}.Write(i.path))
	requireNoError(t, <-done)
}

// Another process may sync the whole file system at any moment, which hides an
// unsynced write. The tests that need one make this many attempts.
const maxAttempts = 20

func TestUnsyncedWriteIsDetected(t *testing.T) {
	for noSync, expected := range map[bool]error{false: nil, true: ErrUnsynced} {
		directory := newSyncDetectingDirectory(t)
		store, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(directory, LogFile), NoSync: noSync})
		requireNoError(t, err)
		db := newTestInjector(t, Settings{}).WrapDatabase(store, directory)
		for index := uint64(1); index <= maxAttempts && err == nil; index++ {
			err = db.StoreLog(&raft.Log{Index: index})
		}
		if !errors.Is(err, expected) {
			t.Errorf("with NoSync %v: %v, expected %v", noSync, err, expected)
		}
		requireNoError(t, store.Close())
	}
}

func TestPowerLossTruncatesOnlyUnsyncedFiles(t *testing.T) {
	directory := newSyncDetectingDirectory(t)
	synced, err := os.Create(filepath.Join(directory, "synced"))
	requireNoError(t, err)
	_, err = synced.WriteString("data")
	requireNoError(t, errors.Join(err, synced.Sync(), synced.Close()))
	var truncated []string
	for attempt := 0; attempt < maxAttempts && truncated == nil; attempt++ {
		requireNoError(t, os.RemoveAll(filepath.Join(directory, "unsynced")))
		requireNoError(t, os.WriteFile(filepath.Join(directory, "unsynced"), []byte("data"), 0o600))
		truncated, err = SimulatePowerLoss(directory)
		requireNoError(t, err)
	}
	for name, expected := range map[string]string{"synced": "data", "unsynced": "dat"} {
		if actual, err := os.ReadFile(filepath.Join(directory, name)); string(actual) != expected {
			t.Errorf("%s contains %q (error %v) after a power loss that truncated %v", name, actual, err, truncated)
		}
	}
}
