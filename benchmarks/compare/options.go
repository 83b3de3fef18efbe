package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// sizeStep keeps every fraction of --size a whole number of batches.
	sizeStep = 20 * batchSize
	// maxSize is the default bound of the tables, less the requests of a run.
	maxSize = 8_000_000
)

// options holds the flags.
type options struct {
	rounds, size        int
	window, p99Duration time.Duration
	snapshotBytes       string
	noRedis             bool
	binary, dir         string
	serveFlags          []string
}

func (p *options) validate() error {
	if p.rounds < 1 || p.window < time.Second || p.p99Duration < time.Second {
		return errors.New("--rounds must be positive, and --window and --p99-duration at least 1s")
	}
	if p.size < sizeStep || p.size > maxSize || p.size%sizeStep != 0 {
		return fmt.Errorf("--size is %d; it must be a multiple of %d, up to %d", p.size, sizeStep, maxSize)
	}
	return nil
}

func (p *options) describeSettings() string {
	text := fmt.Sprintf(
		"%d trials of each variant; unless a row says otherwise, %s principals and a window of %s; "+
			"in headline and paths, snapshot_bytes is %s",
		p.rounds,
		formatNumber(principals),
		p.window,
		p.snapshotBytes,
	)
	if len(p.serveFlags) > 0 {
		text += "; the nodes ran with " + strings.Join(p.serveFlags, " ")
	}
	return text
}

// benchCase is the smallest unit that can be run alone.
type benchCase struct {
	suite, name string
	measure     func(*runner, context.Context) error
}

var cases = []benchCase{
	{"headline", "c1", (*runner).measureOneConnection},
	{"headline", "c64", (*runner).measure64Connections},
	{"headline", "c256", (*runner).measure256Connections},
	{"headline", "batch", (*runner).measureBatches},
	{"headline", "client", (*runner).measureGoClient},
	{"paths", "consume", (*runner).measureConsumePaths},
	{"paths", "merged", (*runner).measureBatchedPaths},
	{"paths", "gate", (*runner).measureGatePaths},
	{"paths", "tls", (*runner).measureTLSPaths},
	{"paths", "algorithms", (*runner).measureAlgorithms},
	{"paths", "policies", (*runner).measurePolicies},
	{"paths", "principals", (*runner).measureManyPrincipals},
	{"p99", "p99", (*runner).measureTailLatency},
	{"memory", "requests", (*runner).measureRequestMemory},
	{"memory", "buckets", (*runner).measureBucketMemory},
	{"scale", "scale", (*runner).measureScaling},
	{"commands", "commands", (*runner).measureCommands},
}

func describeSuites() string {
	var text strings.Builder
	text.WriteString("The suites and their cases (the default is headline, and `all` is every one):")
	for i, c := range cases {
		if i == 0 || c.suite != cases[i-1].suite {
			fmt.Fprintf(&text, "\n  %-9s", c.suite)
		}
		text.WriteString(" " + c.name)
	}
	return text.String()
}

func chooseCases(names []string) (chosen []benchCase, err error) {
	if len(names) == 0 {
		names = []string{cases[0].suite}
	}
	for _, name := range names {
		if !slices.ContainsFunc(cases, func(c benchCase) bool { return c.matchesName(name) }) {
			return nil, fmt.Errorf("there is no suite or case %q. %s", name, describeSuites())
		}
	}
	return slices.DeleteFunc(
		slices.Clone(cases),
		func(c benchCase) bool { return !slices.ContainsFunc(names, c.matchesName) },
	), nil
}

func (c benchCase) matchesName(name string) bool {
	return name == "all" || name == c.suite || name == c.name
}
