package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/quorumgate/quorumgate/bucket"
)

var (
	// A leading zero is rejected because YAML parsers disagree on whether 010 is octal.
	integerPattern  = regexp.MustCompile(`^(0|[1-9][0-9]*(_[0-9]{3})*)$`)
	durationPattern = regexp.MustCompile(`^([0-9_]*) ?([a-z]+)$`)
)

// timeUnits is sorted from largest to smallest.
var timeUnits = []struct {
	suffix string
	ms     int64
}{{"d", dayMs}, {"h", hourMs}, {"m", minuteMs}, {"s", secondMs}, {"ms", 1}}

func parseInt(text string, minValue, maxValue int64) (int64, bool) {
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	return n, err == nil && integerPattern.MatchString(text) && n >= minValue && n <= maxValue
}

// parseDurationMs parses an integer followed by a unit, such as 30s. The integer defaults to 1.
func parseDurationMs(text string, maxMs int64) (int64, bool) {
	parts := durationPattern.FindStringSubmatch(text)
	for _, unit := range timeUnits {
		if parts == nil || parts[2] != unit.suffix {
			continue
		}
		if parts[1] == "" {
			parts[1] = "1"
		}
		n, ok := parseInt(parts[1], 1, maxMs/unit.ms)
		return n * unit.ms, ok
	}
	return 0, false
}

func formatDuration(ms int64) string {
	unit := timeUnits[0]
	for _, unit = range timeUnits {
		if ms%unit.ms == 0 {
			break
		}
	}
	return strconv.FormatInt(ms/unit.ms, 10) + unit.suffix
}

func formatRate(rate bucket.Rate) string {
	return fmt.Sprintf("%d/%s", rate.Units, formatDuration(rate.PeriodMs))
}

func (v value) readInt(minValue, maxValue int64) int64 {
	_, isInteger := v.node.(*ast.IntegerNode)
	n, ok := parseInt(getScalarText(v.node), minValue, maxValue)
	if !isInteger || !ok {
		v.reportTypeError(fmt.Sprintf("an integer from %d to %d", minValue, maxValue))
		return minValue
	}
	return n
}

func (v value) readIntOr(defaultValue, minValue, maxValue int64) int64 {
	if !v.isPresent() {
		return defaultValue
	}
	return v.readInt(minValue, maxValue)
}

func (v value) readUnits() int64 { return v.readInt(1, bucket.MaxUnits) }

func (v value) readUnitsOr(defaultValue int64) int64 {
	return v.readIntOr(defaultValue, 1, bucket.MaxUnits)
}

func (v value) readDurationMsOr(defaultMs, minMs, maxMs int64) int64 {
	if !v.isPresent() {
		return defaultMs
	}
	ms, ok := parseDurationMs(getScalarText(v.node), maxMs)
	if !ok || ms < minMs {
		v.reportTypeError(fmt.Sprintf("a duration from %s to %s, written as an integer and one of ms, s, m, h or d",
			formatDuration(minMs), formatDuration(maxMs)))
	}
	return ms
}

func (v value) readRate() bucket.Rate {
	amount, period, _ := strings.Cut(getScalarText(v.node), "/")
	units, unitsOK := parseInt(strings.TrimSpace(amount), 1, bucket.MaxUnits)
	periodMs, periodOK := parseDurationMs(strings.TrimSpace(period), bucket.MaxPeriodMs)
	if !unitsOK || !periodOK {
		v.reportTypeError(fmt.Sprintf("a rate such as 10/30s: an integer from 1 to %d, a slash, "+
			"and a period from 1ms to %s in one of ms, s, m, h or d",
			int64(bucket.MaxUnits), formatDuration(bucket.MaxPeriodMs)))
		return bucket.Rate{Units: 1, PeriodMs: 1}
	}
	return bucket.Rate{Units: units, PeriodMs: periodMs}
}

func (v value) readString() string {
	switch node := v.node.(type) {
	case *ast.StringNode:
		if strings.ContainsRune(node.Value, utf8.RuneError) {
			v.reportErrorf("is not valid UTF-8: save the policy as UTF-8")
		}
		return node.Value
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
		v.reportTypeError("a string (put it in quotes)")
	default:
		v.reportTypeError("a string")
	}
	return ""
}

func (v value) readCheckedString(check func(string) error) string {
	text := v.readString()
	v.reportError(check(text))
	return text
}

func (v value) readName() string       { return v.readCheckedString(checkName) }
func (v value) readIdentifier() string { return v.readCheckedString(CheckIdentifier) }

func (v value) readModelName() string {
	name := v.readIdentifier()
	v.reportValidationError(checkModelName(name))
	return name
}

func checkModelName(name string) error {
	if trimmed := strings.TrimSpace(name); trimmed != name {
		return fmt.Errorf("model %q has leading or trailing spaces; write %q", name, trimmed)
	}
	return nil
}

func (v value) isQuoted() bool {
	node, isString := v.node.(*ast.StringNode)
	return isString && node.Token.Type != token.StringType
}

func (v value) readStringOr(defaultValue string, read func(value) string) string {
	if !v.isPresent() {
		return defaultValue
	}
	return read(v)
}

// readBool reads a boolean that defaults to false.
func (v value) readBool() bool {
	node, ok := v.node.(*ast.BoolNode)
	if !ok && v.isPresent() {
		v.reportTypeError("true or false")
	}
	return ok && node.Value
}

// readEnum returns the index of v in options. An absent value selects options[0].
func (v value) readEnum(options ...string) int {
	if !v.isPresent() {
		return 0
	}
	index := slices.Index(options, getScalarText(v.node))
	if index < 0 {
		v.reportTypeError(strings.Join(options, " or "))
	}
	return max(index, 0)
}
