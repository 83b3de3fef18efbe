package admission

import (
	"context"
	"sync"
	"time"
)

// lazyDeadlineContext is a context.Context that starts its timer on the first call of
// Done or Err. A request with a cached credential calls neither, and so needs no timer.
type lazyDeadlineContext struct {
	deadline time.Time
	once     sync.Once
	inner    context.Context
	cancel   context.CancelFunc
}

func (c *lazyDeadlineContext) startTimer() context.Context {
	c.once.Do(func() { c.inner, c.cancel = context.WithDeadline(context.Background(), c.deadline) })
	return c.inner
}

func (c *lazyDeadlineContext) stopTimer() {
	if c.cancel != nil {
		c.cancel()
	}
}

func (c *lazyDeadlineContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *lazyDeadlineContext) Done() <-chan struct{}       { return c.startTimer().Done() }
func (c *lazyDeadlineContext) Err() error                  { return c.startTimer().Err() }
func (c *lazyDeadlineContext) Value(any) any               { return nil }
