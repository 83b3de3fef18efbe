package fsm_test

import (
	"flag"
	"log"
	"testing"
)

// TestMain reduces the number of property test cases under -short, which the race detector run uses.
func TestMain(m *testing.M) {
	flag.Parse()
	if checks := flag.Lookup("rapid.checks"); testing.Short() && checks.Value.String() == checks.DefValue {
		if err := checks.Value.Set("20"); err != nil { // Under -short, rapid runs a fifth of these.
			log.Fatal(err)
		}
	}
	m.Run()
}
