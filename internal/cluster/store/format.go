package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/quorumgate/quorumgate/fsm"
)

// formatFile holds the directory's one-byte version and its CRC-32C. The version is
// the highest cluster level that the node has applied. It stops an older build
// before that build treats a newer file as corrupt and deletes it.
const formatFile = "format"

// RaiseDirectoryVersion durably sets the version of a locked data directory to
// level, unless it is that high already. It returns fsm.ErrNewerFormat for a
// version above this build's.
func RaiseDirectoryVersion(directory string, level uint64) error {
	path := filepath.Join(directory, formatFile)
	// A missing or corrupt file can be rewritten, because every value also has its own version.
	if stored, _ := os.ReadFile(path); len(stored) > 0 && bytes.Equal(stored, encodeDirectoryVersion(stored[0])) {
		if stored[0] > fsm.MaxLevel {
			return fmt.Errorf("the data directory %s was left untouched: it has format version %d: %w",
				directory, stored[0], fsm.ErrNewerFormat)
		}
		if uint64(stored[0]) >= level {
			return nil
		}
	}
	return renameio.WriteFile(path, encodeDirectoryVersion(byte(level)), 0o600, renameio.WithTempDir(directory))
}

func encodeDirectoryVersion(version byte) []byte {
	return binary.LittleEndian.AppendUint32([]byte{version}, computeChecksum([]byte{version}, nil))
}
