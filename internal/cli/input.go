package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"
)

// openInput opens the file at path, or standard input if path is "-". name identifies the input in error messages.
func openInput(cmd *cobra.Command, path string) (input io.ReadCloser, name string, err error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), "standard input", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, path, err
	}
	return file, path, nil
}

// readInput reads up to maxBytes+1 bytes from openInput(path), so that the caller can detect an oversized input.
func readInput(cmd *cobra.Command, path string, maxBytes int64) (text []byte, name string, err error) {
	input, name, err := openInput(cmd, path)
	if err != nil {
		return nil, name, err
	}
	defer input.Close()
	text, err = io.ReadAll(io.LimitReader(input, maxBytes+1))
	return text, name, err
}
