package ledger

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// removeFile deletes path. A missing file is not an error.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// getDiskSpace returns the free and total size of the file system that contains directory.
func getDiskSpace(directory string) (freeBytes, totalBytes int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(directory, &stat); err != nil {
		return 0, 0, err
	}
	unit := int64(stat.Bsize) //nolint:unconvert // The type of Bsize depends on the platform.
	return int64(stat.Bavail) * unit, int64(stat.Blocks) * unit, nil
}
