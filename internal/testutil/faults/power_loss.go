package faults

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The paths of the Raft log and the snapshots within a data directory.
const (
	LogFile      = "raft.db"
	SnapshotsDir = "snapshots"
)

// ErrSyncDetectionUnsupported means that the kernel cannot report dirty pages.
// That requires Linux 6.5 and a disk-backed file system.
var ErrSyncDetectionUnsupported = errors.New("this system cannot detect unsynced data")

// ErrUnsynced reports a write that was acknowledged while a power loss could still undo it.
var ErrUnsynced = errors.New("the write was acknowledged before it was synced")

// requireSynced is called after every acknowledged write, so it detects every missing
// sync, and not only those that coincide with a simulated power loss.
func requireSynced(path string) error {
	if dirty, _ := hasDirtyPages(path); dirty { // SimulatePowerLoss reports an unsupported kernel.
		return ErrUnsynced
	}
	return nil
}

// SimulatePowerLoss truncates the files that a killed node had not synced, according
// to the kernel, and returns their names.
//
// Each file loses its last byte. These files are append-only, so that byte is certainly
// unsynced; the kernel's dirty tracking is too coarse to identify more. The Raft log is not
// truncated, because requireSynced has verified every acknowledged write. Lost renames,
// torn pages and disks that ignore flushes are not modelled.
func SimulatePowerLoss(dataDirectory string) (truncated []string, err error) {
	if err := checkSyncDetection(dataDirectory + ".probe"); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(dataDirectory, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || entry.Name() == LogFile {
			return err
		}
		if dirty, err := hasDirtyPages(path); err != nil || !dirty {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		truncated = append(truncated, entry.Name())
		return os.Truncate(path, max(0, info.Size()-1))
	})
	if errors.Is(err, fs.ErrNotExist) {
		return truncated, nil // The node exited before it created its data directory.
	}
	return truncated, err
}

// checkSyncDetection checks that a fresh write is reported as unsynced.
func checkSyncDetection(path string) error {
	defer os.Remove(path)
	if err := os.WriteFile(path, []byte("probe"), 0o600); err != nil {
		return err
	}
	if dirty, err := hasDirtyPages(path); !dirty {
		return errors.Join(ErrSyncDetectionUnsupported, err)
	}
	return nil
}
