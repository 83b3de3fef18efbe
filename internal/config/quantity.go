package config

import (
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// decodeQuantity is a mapstructure hook for durations, sizes and log levels. It parses every value as text,
// because the number 2 would otherwise be accepted as 2 ns or as a log level.
func decodeQuantity(_, to reflect.Type, value any) (any, error) {
	switch to {
	case reflect.TypeFor[time.Duration]():
		return ParseDuration(fmt.Sprint(value))
	case reflect.TypeFor[int64]():
		return parseSize(fmt.Sprint(value))
	case reflect.TypeFor[slog.Level]():
		var level slog.Level
		if level.UnmarshalText(fmt.Append(nil, value)) != nil {
			return nil, fmt.Errorf("%q is not debug, info, warn or error", fmt.Sprint(value))
		}
		return level, nil
	}
	return value, nil
}

// ParseDuration parses the syntax of time.ParseDuration, or a whole number of days such as "30d".
func ParseDuration(text string) (time.Duration, error) {
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return time.Duration(days) * day, nil
		}
	}
	duration, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration with a unit, such as 500ms, 2s or 30d", text)
	}
	return duration, nil
}

func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	// humanize ignores commas, so it would parse "1,5GiB" as 15 GiB.
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is not a size such as 1048576, 64MiB or 1.5GB", text)
	}
	return int64(size), nil
}
