package cluster

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// logRepeatInterval rate-limits each message. Raft logs some many times per second while a peer is down.
const logRepeatInterval = 10 * time.Second

// raftLogSink forwards Raft's log messages to slog.
type raftLogSink struct {
	logger *slog.Logger

	mu sync.Mutex
	// lastLoggedAt is keyed by message. Raft has a fixed set of messages, so the map is bounded.
	lastLoggedAt map[string]time.Time
}

func newRaftLogger(logger *slog.Logger) hclog.Logger {
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercept.RegisterSink(&raftLogSink{logger: logger.With("part", "raft"), lastLoggedAt: map[string]time.Time{}})
	return intercept
}

// Accept implements hclog.SinkAdapter.
func (s *raftLogSink) Accept(_ string, raftLevel hclog.Level, message string, args ...any) {
	// Raft's errors concern peers, so they become warnings. A local error stops the node and is logged then.
	level := slog.LevelWarn
	switch {
	case raftLevel < hclog.Info, s.isRepeated(message):
		level = slog.LevelDebug
	case raftLevel == hclog.Info:
		level = slog.LevelInfo
	}
	if !s.logger.Enabled(context.Background(), level) {
		return
	}
	attributes := make([]any, len(args))
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok {
			arg = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		attributes[i] = arg
	}
	s.logger.Log(context.Background(), level, message, attributes...)
}

// isRepeated reports whether message was logged within logRepeatInterval. If not, it starts a new interval.
func (s *raftLogSink) isRepeated(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.lastLoggedAt[message]) < logRepeatInterval {
		return true
	}
	s.lastLoggedAt[message] = time.Now()
	return false
}
