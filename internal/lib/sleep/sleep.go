// Package sleep provides a sleep that a context can cancel.
package sleep

import (
	"context"
	"time"
)

// For blocks until duration has elapsed or ctx is done. It returns false if ctx is done.
func For(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
