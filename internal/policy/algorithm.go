package policy

import (
	"fmt"

	"github.com/quorumgate/quorumgate/bucket"
)

// algorithmNames is indexed by bucket.Algorithm.
var algorithmNames = []string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_counter"}

// AlgorithmName returns the value of the key `algorithm` that selects a.
func AlgorithmName(a bucket.Algorithm) string { return algorithmNames[a] }

const (
	weekName  = "week"
	monthName = "month"
)

// readAlgorithmSettings reads the keys algorithm, capacity, refill, window and zone into l.
func (l *Limit) readAlgorithmSettings(fields mapping) {
	l.Algorithm = bucket.Algorithm(fields.get("algorithm").readEnum(algorithmNames...))
	l.CapacityUnits = fields.get("capacity").readUnits()
	refill, window := fields.get("refill"), fields.get("window")
	switch windowed := l.Algorithm.IsWindowed(); {
	case windowed && refill.isPresent():
		refill.reportErrorf("a %s takes a window, not a refill", AlgorithmName(l.Algorithm))
	case windowed:
		readWindow(window, &l.Limit)
	case window.isPresent():
		window.reportErrorf("a %s takes a refill, not a window; "+
			"for a window, set algorithm to fixed_window, sliding_log or sliding_counter",
			AlgorithmName(l.Algorithm))
	default:
		l.Refill = refill.readRate()
	}
	if zone := fields.get("zone"); zone.isPresent() {
		zone.requireLevel(2, "a window's `zone`")
		if l.Algorithm != bucket.FixedWindow {
			zone.reportErrorf("only a fixed_window takes a zone; a %s is not aligned to the calendar",
				AlgorithmName(l.Algorithm))
		}
		if name := zone.readZoneName(); name != utcName {
			l.ZoneName = name
		}
	}
}

func readWindow(window value, l *bucket.Limit) {
	var ok bool
	switch text := getScalarText(window.node); text {
	case monthName:
		l.WindowMs, l.Monthly = bucket.MonthMs, true
		if l.Algorithm != bucket.FixedWindow {
			window.reportErrorf("only a fixed_window follows calendar months; use a duration such as 30d")
		}
	case weekName:
		window.requireLevel(2, "`window: week`")
		l.WindowMs, l.Weekly = bucket.WeekMs, l.Algorithm == bucket.FixedWindow
	case "day":
		l.WindowMs = dayMs
	default:
		if l.WindowMs, ok = parseDurationMs(text, bucket.MaxPeriodMs); !ok {
			window.reportTypeError(fmt.Sprintf("day, week, month, or a duration from 1ms to %s, "+
				"written as an integer and one of ms, s, m, h or d", formatDuration(bucket.MaxPeriodMs)))
		}
	}
}

func (l *Limit) formatAlgorithmSettings() string {
	size := fmt.Sprintf("capacity %d, ", l.CapacityUnits)
	if l.Algorithm != bucket.TokenBucket {
		size = AlgorithmName(l.Algorithm) + ", " + size
	}
	switch {
	case l.Monthly:
		size += "window " + monthName
	case l.Weekly:
		size += "window " + weekName
	case l.Algorithm.IsWindowed():
		size += "window " + formatDuration(l.WindowMs)
	default:
		size += "refill " + formatRate(l.Refill)
	}
	if l.ZoneName != "" {
		size += ", zone " + l.ZoneName
	}
	return size
}
