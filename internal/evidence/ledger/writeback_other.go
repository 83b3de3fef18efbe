//go:build !linux

package ledger

import "os"

// startWriteback does nothing, because only Linux has sync_file_range.
func startWriteback(*os.File, int64, int64) {}
