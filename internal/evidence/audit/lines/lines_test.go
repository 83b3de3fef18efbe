package lines

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestForEachReportsLineNumbersAndOversizedLines(t *testing.T) {
	fits, tooLong := strings.Repeat("x", 2*bufferBytes), strings.Repeat("y", 5*bufferBytes)
	var actual []string
	err := ForEach(
		Input{Reader: strings.NewReader("\ufeffa\r\n\n" + fits + "\n" + tooLong + "\n b")},
		3*bufferBytes,
		func(lineNumber int, text []byte) error {
			actual = append(actual, fmt.Sprint(lineNumber, len(text), text == nil))
			return nil
		},
	)
	if expected := []string{
		"1 1 false",
		fmt.Sprint(3, len(fits), false),
		"4 0 true",
		"5 1 false",
	}; err != nil ||
		!slices.Equal(actual, expected) {
		t.Errorf("actual %q, %v", actual, err)
	}
}
