package faults

import (
	"os"

	"golang.org/x/sys/unix"
)

// hasDirtyPages reports whether the page cache has dirty pages of the file.
func hasDirtyPages(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var pages unix.Cachestat_t
	if err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &pages, 0); err != nil {
		return false, os.NewSyscallError("cachestat", err)
	}
	return pages.Dirty > 0, nil
}
