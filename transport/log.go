package transport

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	logRateLimitPeriod = time.Minute
	maxLinesPerPeriod  = 64
)

// rateLimitedLogger keeps peers from flooding the log. Each kind of message is logged
// once per subject per logRateLimitPeriod; repeats are logged at the debug level.
type rateLimitedLogger struct {
	logger *slog.Logger

	mu          sync.Mutex
	periodStart time.Time
	seen        map[[2]string]bool
}

func newRateLimitedLogger(logger *slog.Logger) *rateLimitedLogger {
	return &rateLimitedLogger{logger: logger, seen: map[[2]string]bool{}}
}

func (l *rateLimitedLogger) logWarning(message, subject string, attributes ...any) {
	l.logger.Log(context.Background(), l.selectLevel(slog.LevelWarn, message, subject), message, attributes...)
}

// selectLevel returns level for the first occurrence in the period, and the debug level otherwise.
func (l *rateLimitedLogger) selectLevel(level slog.Level, kind, subject string) slog.Level {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.periodStart) > logRateLimitPeriod {
		l.periodStart = time.Now()
		clear(l.seen)
	}
	key := [2]string{kind, subject}
	if l.seen[key] || len(l.seen) == maxLinesPerPeriod {
		return slog.LevelDebug
	}
	l.seen[key] = true
	return level
}

// memberlistLogWriter turns lines such as "[WARN] memberlist: text" into slog records.
// It lowers each by one level, because a gossip failure never blocks a decision.
type memberlistLogWriter struct{ network *Network }

func (m memberlistLogWriter) Write(line []byte) (int, error) {
	if m.network.ctx.Err() != nil {
		return len(line), nil
	}
	log := m.network.log
	tag, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	text = strings.TrimPrefix(text, "memberlist: ")
	text = strings.ReplaceAll(text, " ("+placeholderAddress.String()+")", "")
	// The message prefix identifies the kind of message.
	kind := text[:min(len(text), 20)]
	level := slog.LevelDebug
	switch tag {
	case "[ERR]", "[ERROR]":
		level = log.selectLevel(slog.LevelWarn, kind, "")
	case "[WARN]":
		level = log.selectLevel(slog.LevelInfo, kind, "")
	}
	log.logger.Log(context.Background(), level, "gossip", "detail", text)
	return len(line), nil
}
