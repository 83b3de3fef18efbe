package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestLatestViewWritesNoLogEntry(t *testing.T) {
	c := startCluster(t, nil)
	const readCount = 200
	leader := c.awaitLeader("")
	for _, node := range []*Node{leader, c.findFollower()} {
		indexBefore := leader.raft.LastIndex()
		for range readCount {
			if _, err := node.FetchLatestView(); err != nil {
				t.Fatal(err)
			}
		}
		// Idle nodes commit about three empty entries per second.
		if entryCount := leader.raft.LastIndex() - indexBefore; entryCount >= readCount/2 {
			t.Errorf("%d reads on %s wrote %d log entries", readCount, node.options.Name, entryCount)
		}
	}
}

func TestLatestViewIncludesEveryEarlierChange(t *testing.T) {
	for _, level := range []uint64{fsm.InitialLevel, fsm.MaxLevel} {
		t.Run(fmt.Sprint("level ", level), func(t *testing.T) {
			c := startCluster(t, func(options *Options) { options.Level = level })
			for i := range 10 {
				id := fmt.Sprint("key-", i)
				key := fsm.APIKey{ID: id, SecretSHA256: fsm.ComputeDigest(id), TenantID: "t", PrincipalID: "p"}
				if _, err := c.awaitLeader("").
					SubmitChange(&fsm.Change{Kind: fsm.AddKeys, Keys: []fsm.APIKey{key}}); err != nil {
					t.Fatal(err)
				}
				var readers sync.WaitGroup
				for _, name := range c.names {
					readers.Go(func() {
						if view, err := c.findNode(name).FetchLatestView(); err != nil {
							t.Error(err)
						} else if _, found := view.Keys.Find(&key.SecretSHA256); !found {
							t.Errorf("the View of %s is missing %s", name, id)
						}
					})
				}
				readers.Wait()
			}
		})
	}
}

func TestLatestViewFailsOnPartitionedLeader(t *testing.T) {
	c := startCluster(t, nil)
	oldLeader := c.awaitLeader("")
	c.setIsolated(oldLeader.options.Name, true)
	if _, err := oldLeader.FetchLatestView(); err == nil {
		t.Error("a leader without a majority returned a View")
	}
	if _, err := c.awaitLeader(oldLeader.options.Name).FetchLatestView(); err != nil {
		t.Errorf("the new leader: %v", err)
	}
}

func TestSharedCallReturnsNoEarlierExecution(t *testing.T) {
	var shared sharedCall[int64]
	var executionCount atomic.Int64
	started, release := make(chan struct{}), make(chan struct{})
	run := func() (int64, error) {
		number := executionCount.Add(1)
		if number == 1 {
			close(started)
			<-release
		}
		return number, nil
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = shared.awaitResult(cancelled, run)
	<-started
	for range 100 {
		_, _ = shared.awaitResult(cancelled, run)
	}
	close(release)
	if number, err := shared.awaitResult(t.Context(), run); err != nil || number < 2 || number > 3 {
		t.Errorf("execution %d, error %v; expected execution 2, shared by 100 callers, or 3", number, err)
	}
}
