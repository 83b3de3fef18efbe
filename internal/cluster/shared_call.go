package cluster

import (
	"context"
	"sync"
)

// sharedCall runs one function for concurrent callers, one execution at a time.
// Unlike singleflight, it never gives a caller the result of an execution that
// started before the call, which a linearizable read could not use.
type sharedCall[T any] struct {
	mu        sync.Mutex
	isRunning bool
	pending   *execution[T]
}

type execution[T any] struct {
	run   func() (T, error)
	done  chan struct{}
	value T
	err   error
}

// awaitResult returns the result of the next execution. That execution calls the
// run function of its first caller, so all callers must pass equivalent ones.
func (s *sharedCall[T]) awaitResult(ctx context.Context, run func() (T, error)) (value T, err error) {
	s.mu.Lock()
	if s.pending == nil {
		s.pending = &execution[T]{run: run, done: make(chan struct{})}
	}
	next := s.pending
	if !s.isRunning {
		s.isRunning = true
		go s.runPending()
	}
	s.mu.Unlock()
	select {
	case <-next.done:
		return next.value, next.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (s *sharedCall[T]) runPending() {
	for {
		s.mu.Lock()
		current := s.pending
		s.pending, s.isRunning = nil, current != nil
		s.mu.Unlock()
		if current == nil {
			return
		}
		current.value, current.err = current.run()
		close(current.done)
	}
}
