package ledgertest

import (
	"syscall"
	"time"
)

// ReadCPUTime returns the user and system CPU time that the process has consumed. Benchmarks report it because,
// unlike wall time, it includes background goroutines and does not depend on other load on the machine.
func ReadCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // RUSAGE_SELF with a valid pointer cannot fail.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
