// Package disk makes files durable without delaying the Raft log on the same disk.
//
// A sync of the log can wait for all other dirty data on that disk, so large files
// are synced incrementally.
package disk

import (
	"errors"
	"os"
)

// syncIntervalBytes bounds the unsynced data of one writer.
const syncIntervalBytes = 2 << 20

// SyncDirectory makes the entries of the directory at path durable.
func SyncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// IncrementalSyncWriter syncs File after every syncIntervalBytes. The caller must do the final sync.
type IncrementalSyncWriter struct {
	File          *os.File
	unsyncedBytes int
}

func (w *IncrementalSyncWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = w.File.Write(p[written:min(len(p), written+syncIntervalBytes-w.unsyncedBytes)])
		written, w.unsyncedBytes = written+n, w.unsyncedBytes+n
		if err == nil && w.unsyncedBytes == syncIntervalBytes {
			w.unsyncedBytes, err = 0, w.File.Sync()
		}
	}
	return written, err
}
