// Package lines reads text files line by line. It accepts plain or gzipped input, with or without a byte-order
// mark, and with LF or CRLF line endings.
package lines

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferBytes = 256 << 10

// Input is a reader and the name that identifies it in messages.
type Input struct {
	Name string
	io.Reader
}

// ForEach calls visit with the number and trimmed text of each non-blank line. text is nil for a line longer
// than maxBytes, and is valid only during the call.
func ForEach(input Input, maxBytes int, visit func(lineNumber int, text []byte) error) error {
	buffered := bufio.NewReader(input)
	var source io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if source, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("reading %s: %w", input.Name, err)
		}
	}
	reader := bufio.NewReaderSize(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), bufferBytes)
	var longLine []byte
	for lineNumber := 1; ; lineNumber++ {
		text, err := reader.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			for longLine = append(longLine[:0], text...); errors.Is(err, bufio.ErrBufferFull); {
				if text, err = reader.ReadSlice('\n'); len(longLine) <= maxBytes {
					longLine = append(longLine, text...)
				}
			}
			text = longLine
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("reading %s at line %d: %w", input.Name, lineNumber, err)
		}
		var visitErr error
		if len(text) > maxBytes {
			visitErr = visit(lineNumber, nil)
		} else if text = bytes.TrimSpace(text); len(text) > 0 {
			visitErr = visit(lineNumber, text)
		}
		if visitErr != nil || err != nil {
			return visitErr
		}
	}
}
