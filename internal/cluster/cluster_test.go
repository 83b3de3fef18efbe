package cluster

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

func TestResultsMatchCallersAcrossFailoversAndSnapshots(t *testing.T) {
	c := startCluster(t, func(o *Options) { o.SnapshotThresholdBytes = 16 << 10 })
	stable := c.findFollower()
	var mu sync.Mutex
	var consumedTotals []int64
	var done atomic.Bool
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for !done.Load() {
				consumed := c.consumeUnit(stable)
				mu.Lock()
				consumedTotals = append(consumedTotals, consumed)
				mu.Unlock()
			}
		})
	}
	for _, name := range c.names {
		if name != stable.options.Name {
			c.stopNode(name)
			before := stable.store.Snapshots.Latest().Index
			c.waitUntil("a snapshot is taken", func() bool { return stable.store.Snapshots.Latest().Index > before })
			restarted := c.startNode(name)
			c.waitUntil("the node is ready", func() bool { return restarted.NotReadyReason() == "" })
		}
	}
	done.Store(true)
	callers.Wait()
	c.awaitAgreement()
	slices.Sort(consumedTotals)
	for i, consumed := range consumedTotals {
		if consumed != int64(i+1) {
			t.Fatalf("result %d of %d reports %d consumed units", i+1, len(consumedTotals), consumed)
		}
	}
}

func TestEntryTimestampedInEarlierTermIsSkipped(t *testing.T) {
	c := startCluster(t, nil)
	leader := c.awaitLeader("")
	proposal := c.newProposalBuilder()(leader.View())
	proposal.DeadlineMs = math.MaxInt64
	var b batch
	b.addCall(newCall(proposal))
	staleClock := &leaderClock{start: clockReading{term: leader.raft.CurrentTerm() - 1, clusterMs: 1 << 50}}
	if leader.proposer.commitBatch(staleClock, &b).status == statusCommitted {
		t.Error("the entry was applied")
	}
	if consumed := c.consumeUnit(leader); consumed != 1 {
		t.Errorf("%d units are consumed, expected 1", consumed)
	}
}

func TestNewerCommandRequiresAllMembersUpgraded(t *testing.T) {
	var upgraded sync.Map
	c := startCluster(t, func(o *Options) {
		if _, ok := upgraded.Load(o.Name); !ok {
			o.Level--
		}
	})
	submitNewerCommand := func(node *Node) error {
		_, err := node.Submit(node.NewDeadline(), func(view *fsm.View) fsm.Proposal {
			proposal := c.newProposalBuilder()(view)
			proposal.Level = fsm.MaxLevel
			return proposal
		})
		return err
	}
	for _, name := range c.names {
		c.awaitLeader("").membership.raiseLevel(t.Context())
		if submitNewerCommand(c.findNode("n1")) == nil {
			t.Fatalf("a newer command was used before %s was upgraded", name)
		}
		upgraded.Store(name, true)
		c.stopNode(name)
		c.startNode(name)
		c.awaitAgreement()
	}
	c.waitUntil("the newer command is used", func() bool { return submitNewerCommand(c.findNode("n1")) == nil })

	upgraded.Delete("n3")
	c.stopNode("n3")
	downgraded := c.startNode("n3")
	c.waitUntil("the older build stops", func() bool { return errors.Is(downgraded.Err(), fsm.ErrNewerFormat) })
}

func TestLeaderClockStartsAtTimeReachedByQuorum(t *testing.T) {
	const lastTimestampMs, term, hourMs = 1000, 5, 3_600_000
	newEstimates := func(timesMs ...int64) (estimates []timeEstimate) {
		for _, clusterMs := range timesMs {
			estimates = append(estimates, timeEstimate{Term: term, ClusterMs: clusterMs})
		}
		return estimates
	}
	stale := timeEstimate{Term: term - 1, ClusterMs: 9000}
	for name, test := range map[string]struct {
		estimates []timeEstimate
		expected  int64
	}{
		"outage duration is included":            {newEstimates(1500, 1502), 1500},
		"one fast clock is ignored":              {newEstimates(1500, 1500+hourMs), 1500},
		"one slow clock is ignored":              {newEstimates(1500, 1502, lastTimestampMs), 1500},
		"time never decreases":                   {newEstimates(10, 1500), lastTimestampMs},
		"anchor from an earlier term is ignored": {append(newEstimates(1500+hourMs), stale), lastTimestampMs},
	} {
		if actual := computeStartTimeMs(test.estimates, 2, lastTimestampMs, term); actual != test.expected {
			t.Errorf("%s: actual %d, expected %d", name, actual, test.expected)
		}
	}
}

type fakeClock struct{ now time.Duration }

func (c *fakeClock) WallMs() int64            { return c.now.Milliseconds() }
func (c *fakeClock) Monotonic() time.Duration { return c.now }

func TestEntryReplicatedAfterOutageDoesNotRewindAnchor(t *testing.T) {
	newEntries := func(ms int64) []*raft.Log {
		return []*raft.Log{
			{Term: 3, Data: fsm.AppendEntryHeader(appendEnvelopeHeader(nil, 3, false), fsm.Timestamp{ClusterMs: ms})},
		}
	}
	clock := &fakeClock{}
	estimator := clusterClock{source: clock}
	estimator.restoreAnchor(store.Anchor{})
	estimator.updateAnchor(newEntries(1000), 3)
	clock.now += time.Hour
	if estimator.updateAnchor(newEntries(1001), 4); estimator.estimateTime().ClusterMs != 1000+3_600_000 {
		t.Errorf("an hour after 1000, the estimate is %d", estimator.estimateTime().ClusterMs)
	}
}

func TestCalendarTimeFollowsQuorumOfWallClocks(t *testing.T) {
	for _, test := range []struct {
		wallTimesMs []int64
		expected    int64
	}{
		{[]int64{10_100, 10_090, 999_999}, 0},
		{[]int64{50_000, 50_010, 10_000}, 40_010},
		{[]int64{20_000, 50_000, 90_000}, 0},
		{[]int64{50_000}, 0},
	} {
		var estimates []timeEstimate
		for _, ms := range test.wallTimesMs {
			estimates = append(estimates, timeEstimate{WallMs: ms})
		}
		if actual := computeCalendarOffsetMs(estimates, 2, fsm.Timestamp{ClusterMs: 10_000}); actual != test.expected {
			t.Errorf("with wall clocks %v the offset is %d, expected %d", test.wallTimesMs, actual, test.expected)
		}
	}
}

func FuzzPeerMessages(f *testing.F) {
	proposal := fsm.Proposal{Revision: 1}
	proposal.AddChange(&fsm.Change{Kind: fsm.Sync})
	f.Add(proposal.Append(binenc.AppendBool(nil, true)))
	f.Add((&outcome{status: statusCommitted, index: 7, results: make([]fsm.Result, 1)}).appendEncoded(nil))
	f.Add(fsm.AppendEntryHeader(appendEnvelopeHeader(nil, 3, true), fsm.Timestamp{ClusterMs: 9}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decodeForwardedCall(data); err == nil {
			var b batch
			b.addCall(c)
			decoded, err := decodeForwardedCall(b.appendProposals(binenc.AppendBool(nil, c.captureState)))
			if err != nil || fmt.Sprint(decoded.proposals) != fmt.Sprint(c.proposals) {
				t.Errorf("a batch changed in an encoding round trip: %v", err)
			}
		}
		if o, err := decodeOutcome(data, 1); err == nil && o.status == statusCommitted && len(o.results) != 1 {
			t.Errorf("one command has %d results", len(o.results))
		}
		if e, ok := decodeEnvelope(&raft.Log{Term: 3, Data: data}); ok && e.term != 3 {
			t.Errorf("an envelope of term %d was accepted in term 3", e.term)
		}
	})
}
