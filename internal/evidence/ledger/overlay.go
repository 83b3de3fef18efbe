package ledger

import (
	"os"
	"path/filepath"
)

// OpenOverlay opens the ledger in sourceDirectory without modifying it. No node may be using sourceDirectory.
// options.Directory must be empty; it receives a symbolic link to each source file, and all new files.
func OpenOverlay(sourceDirectory string, options Options) (*Ledger, error) {
	sourceDirectory, err := filepath.Abs(sourceDirectory)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(sourceDirectory)
	if err != nil {
		return nil, err
	}
	// A path is always unlinked or replaced by a rename before it is written, so no write follows a link.
	for _, entry := range entries {
		err := os.Symlink(filepath.Join(sourceDirectory, entry.Name()), filepath.Join(options.Directory, entry.Name()))
		if err != nil {
			return nil, err
		}
	}
	options.DisablePruning = true
	return Open(options)
}

// CommittedCount returns the largest size that the tree is known to have reached.
// Every record below it comes from a committed log entry.
func (l *Ledger) CommittedCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.state.CommittedCount, l.builder.span.End)
}
