package store

import (
	"path/filepath"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unmapPages releases the file's pages from this process's resident memory; they stay in the page
// cache. The file must not be remapped concurrently. It is best effort, and ignores errors.
func unmapPages(path string) {
	// raft-boltdb does not expose its mapping, so the address is read from /proc.
	path, _ = filepath.Abs(path)
	path, _ = filepath.EvalSymlinks(path)
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Pathname == path && m.Perms.Shared && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
