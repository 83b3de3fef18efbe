package audit

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

const (
	// maxLineBytes is larger than the line of the largest change record.
	maxLineBytes  = 32 << 20
	maxBatchLines = 256
	maxBatchBytes = 512 << 10
	maxParsers    = 8
)

// location is the file name and line number of a line.
type location struct {
	file string
	line int
}

type parsedLine struct {
	export.Line
	location
	text string
	err  error
}

type lineBatch struct {
	lines     []parsedLine
	sizeBytes int
	parsed    sync.WaitGroup
}

// forEachParsedLine parses the lines of inputs in parallel, and calls visit for each in input order.
func forEachParsedLine(ctx context.Context, inputs []lines.Input, visit func(*parsedLine) error) error {
	parsers := min(runtime.GOMAXPROCS(0), maxParsers)
	free, ordered := make(chan *lineBatch, parsers+2), make(chan *lineBatch, parsers+2)
	for range cap(free) {
		free <- new(lineBatch)
	}
	group, ctx := errgroup.WithContext(ctx)
	var readErr error
	group.Go(func() error {
		defer close(ordered)
		// The lines read before a failure are still visited, so the error is returned after them.
		readErr = readBatches(ctx, inputs, free, ordered)
		return nil
	})
	group.Go(func() error {
		for b := range ordered {
			b.parsed.Wait()
			for i := range b.lines {
				if err := visit(&b.lines[i]); err != nil {
					return err
				}
			}
			b.lines, b.sizeBytes = b.lines[:0], 0
			free <- b
		}
		return readErr
	})
	return group.Wait()
}

// readBatches fills batches from free, starts parsing each, and sends them to ordered in input order.
func readBatches(ctx context.Context, inputs []lines.Input, free <-chan *lineBatch, ordered chan<- *lineBatch) error {
	b := <-free
	send := func() {
		b.parsed.Go(b.parseLines)
		ordered <- b
		b = nil
	}
	defer func() {
		if b != nil {
			send()
		}
	}()
	for _, input := range inputs {
		err := lines.ForEach(input, maxLineBytes, func(number int, text []byte) error {
			b.lines, b.sizeBytes = append(b.lines, parsedLine{}), b.sizeBytes+len(text)
			line := &b.lines[len(b.lines)-1]
			line.location, line.text = location{input.Name, number}, string(text)
			if len(b.lines) < maxBatchLines && b.sizeBytes < maxBatchBytes {
				return nil
			}
			send()
			select {
			case b = <-free:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *lineBatch) parseLines() {
	var parser export.Parser
	for i := range b.lines {
		line := &b.lines[i]
		if line.err = parser.Parse(line.text, &line.Line); line.text == "" {
			line.err = fmt.Errorf("%w: it is longer than %d MiB", export.ErrUnreadable, maxLineBytes>>20)
		}
	}
}
