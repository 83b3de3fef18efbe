// Package proptest runs property tests from a fixed seed, so that results are
// reproducible. `go test -rapid.seed=N` selects another seed.
package proptest

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check with the fixed seed, unless -rapid.seed is set.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("7410"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// CheckCount is Check for a slow property, which it runs caseCount times unless
// -rapid.checks is set. The test must not be parallel.
func CheckCount(t *testing.T, caseCount int, property func(*rapid.T)) {
	t.Helper()
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue {
		if err := checks.Value.Set(strconv.Itoa(caseCount)); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = checks.Value.Set(checks.DefValue) }() // The default always parses.
	}
	Check(t, property)
}
