package reconcile

import (
	"context"
	"sync"

	"github.com/lanrat/extsort"
)

// sorterQueueLength is the capacity, in items, of a sorter's input and output channels.
const sorterQueueLength = 256

// sorter sorts more byte strings than fit in memory. It adapts the channel API of extsort to method calls.
//
// With one worker and no chunk queue, extsort keeps at most six chunks in memory. It unlinks its temporary file
// immediately after creating it, so the file is removed even if the process is killed.
type sorter struct {
	input  chan string
	output <-chan string
	// inputDone is closed when extsort stops reading input. Before drain, that only happens after an error.
	inputDone chan struct{}
	waitErr   func() error
	cancel    context.CancelFunc
}

// startSorter returns a sorter that writes sorted chunks of chunkItemCount items to a file in tempDirectory.
// The caller must call close.
func startSorter(ctx context.Context, tempDirectory string, chunkItemCount int) *sorter {
	ctx, cancel := context.WithCancel(ctx)
	input, inputDone := make(chan string, sorterQueueLength), make(chan struct{})
	externalSorter, output, errs := extsort.Strings(input, &extsort.Config{
		ChunkSize: chunkItemCount, NumWorkers: 1, SortedChanBuffSize: sorterQueueLength, TempFilesDir: tempDirectory,
	})
	go func() {
		defer close(inputDone)
		externalSorter.Sort(ctx)
	}()
	waitErr := sync.OnceValue(func() error { return <-errs })
	return &sorter{input: input, output: output, inputDone: inputDone, waitErr: waitErr, cancel: cancel}
}

// add copies item into the sorter. It must not be called after drain.
func (s *sorter) add(item []byte) error {
	select {
	case s.input <- string(item):
		return nil
	case <-s.inputDone:
		return s.waitErr()
	}
}

// drain ends the input and calls visit for each item in ascending order. item is valid only during the call.
func (s *sorter) drain(visit func(item []byte) error) error {
	close(s.input)
	var buffer []byte
	for item := range s.output {
		buffer = append(buffer[:0], item...)
		if err := visit(buffer); err != nil {
			return err
		}
	}
	return s.waitErr()
}

// close stops the sort, and waits until its temporary file is closed.
func (s *sorter) close() {
	s.cancel()
	_ = s.waitErr() // The only new error is the cancellation.
}
