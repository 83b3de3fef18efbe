package ledger

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback starts asynchronous writeback of size bytes at offset, without flushing the disk cache. It is
// only a hint: the later sync reports any error.
func startWriteback(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
}
