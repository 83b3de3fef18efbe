package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// The default load and limit. The capacity admits every request, and the slow refill keeps every bucket in
// the table.
const (
	tenant          = "compare"
	principals      = 10_000
	capacityUnits   = 1_000_000_000
	refillPerSecond = 1
	batchSize       = 100
)

type product uint8

const (
	quorumgateCluster product = iota
	// durableRedis is a primary and two replicas that sync every write, with WAIT 1.
	durableRedis
	// volatileRedis is one Redis that keeps nothing on disk.
	volatileRedis
)

// setup describes servers. Variants of a case that have equal setups share them.
type setup struct {
	product product
	// window is the idempotency window, by default that of the options.
	window time.Duration
	// limits replaces the usual limit, as a list in YAML without its brackets.
	limits           string
	rules, gate, tls bool
	// label distinguishes setups that are otherwise equal.
	label string
}

// traffic describes a load. Only workers is required.
type traffic struct {
	workers int
	// consume is sent unless there is a credential. The token and tenant are filled in.
	consume loadgen.ConsumeOptions
	// library calls the Go client, with no HTTP front before Redis.
	library bool
	// autopipeline is go-redis's experimental merging of calls, the counterpart of our client's.
	autopipeline bool
	toFollower   bool
	// credential, if set, sends the load to /v1/gate.
	credential             credential
	chatBody, throughNginx bool
	// denied expects FAIL for every request, where otherwise all must pass.
	denied bool
}

var (
	fewConnections  = traffic{workers: 64}
	manyConnections = traffic{workers: 256}
	batches         = traffic{workers: 16, consume: loadgen.ConsumeOptions{Batch: batchSize}}
	goClient        = traffic{workers: 256, library: true}
)

func (t traffic) withPrincipals(principals int) traffic {
	t.consume.Principals = principals
	return t
}

func (t traffic) buildConsumeTemplate(token string) (*loadgen.ConsumeTemplate, error) {
	t.consume.Token, t.consume.Tenant, t.consume.Principals = token, tenant, cmp.Or(t.consume.Principals, principals)
	return loadgen.NewConsumeTemplate(t.consume)
}

// system is a running setup.
type system interface {
	buildTarget(context.Context, traffic) (loadgen.Target, error)
	// listPIDs lists its processes, beginning with one that holds all the state.
	listPIDs() []int
	fetchStateSummary(context.Context) (stateSummary, error)
	stop()
}

type stateSummary struct {
	// entries counts buckets and remembered requests.
	entries int
	// snapshotIndex is the leader's, and stays zero for Redis.
	snapshotIndex uint64
}

// readCPUSeconds returns the CPU time of a system and of the load generator, or zero without /proc. It
// includes Redis's child processes, which rewrite its log.
func readCPUSeconds(s system) (seconds float64) {
	for _, pid := range append(s.listPIDs(), os.Getpid()) {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0
		}
		stat, err := process.Stat()
		if err != nil {
			return 0
		}
		stat.UTime += uint(stat.CUTime + stat.CSTime)
		seconds += stat.CPUTime()
	}
	return seconds
}
