package clustertest

import (
	"context"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster"
)

// WaitTimeout is the timeout for conditions that must eventually hold. It is long because only a failing test
// waits for all of it.
const WaitTimeout = 60 * time.Second

var crashPattern = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )(.*\n){0,80}`)

// NewContext returns a context that is canceled when the test ends or after WaitTimeout.
func NewContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), WaitTimeout)
	t.Cleanup(cancel)
	return ctx
}

// Start is localcluster.Start. Options.Binary and Options.Dir may be left empty.
func Start(t testing.TB, options localcluster.Options) *localcluster.Cluster {
	t.Helper()
	cluster := Prepare(t, options)
	if err := cluster.StartAll(NewContext(t)); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Prepare is like Start, but starts no node.
func Prepare(t testing.TB, options localcluster.Options) *localcluster.Cluster {
	t.Helper()
	if options.Binary == "" {
		options.Binary = BuildBinary(t)
	}
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	cluster, err := localcluster.Prepare(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cluster.Kill()
		for _, node := range cluster.Nodes() {
			// A node that never ran has no log.
			log, _ := os.ReadFile(node.LogPath)
			if report := crashPattern.Find(log); report != nil {
				t.Errorf("%s crashed or raced:\n%s", node.Name, report)
			}
		}
		if t.Failed() {
			for _, node := range cluster.Nodes() {
				t.Logf("the log of %s ends:\n%s", node.Name, node.ReadLogTail(40))
			}
		}
	})
	return cluster
}

// WaitUntil polls condition until it returns true, and fails the test after WaitTimeout.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(WaitTimeout); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}
