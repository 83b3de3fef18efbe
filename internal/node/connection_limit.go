package node

import (
	"fmt"
	"syscall"
)

const (
	maxConnections = 16384
	// minReservedFiles covers 256 peer handshakes, 256 calls to an identity provider,
	// and 128 files of the data directory and established peer connections.
	minReservedFiles = 640
)

// readConnectionLimit returns how many API connections the process can hold and still open its own files.
func readConnectionLimit() (int, error) {
	// The Go runtime has raised the soft limit to the hard limit.
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("reading the open file limit: %w", err)
	}
	return computeConnectionLimit(int(min(limit.Cur, 2*maxConnections))), nil
}

// computeConnectionLimit reserves a quarter of fileLimit, or more of a small one, but never over half.
func computeConnectionLimit(fileLimit int) int {
	reservedFiles := max(fileLimit/4, min(minReservedFiles, fileLimit/2))
	return min(maxConnections, fileLimit-reservedFiles)
}

// computeDelayLimit leaves a quarter of the connections to probes and to requests without a delay.
func computeDelayLimit(connectionLimit int) int { return connectionLimit * 3 / 4 }
