package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

func TestFailoverAndRestart(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""), "--deadline", "30s", "--snapshot-bytes", "16KiB")

	t.Run("followers queue requests during an election, and a retry is charged once", func(t *testing.T) {
		leader, followers := c.findLeaderAndFollowers(t)
		body := formatRequest("retry", "u", "r", 10)
		first := c.callConsume(t, leader, body)
		first.expectVerdict(t, 200, 90)
		c.callConsume(t, followers[0], body).expectReplayOf(t, first)

		// A paused leader accepts forwarded requests and never responds.
		requireNoError(t, leader.Pause())
		var pendingCalls sync.WaitGroup
		for i := range 10 {
			pendingCalls.Go(func() {
				if r := c.consumeUnits(t, followers[i%2], "held", 1); r.Status != 200 {
					t.Errorf("during the election: %s", r.body)
				}
			})
		}
		pendingCalls.Wait()
		requireNoError(t, leader.Kill())
		for _, node := range followers {
			c.callConsume(t, node, body).expectReplayOf(t, first)
		}
		requireNoError(t, leader.Start())
		requireNoError(t, c.WaitReady(clustertest.NewContext(t)))

		leader, followers = c.findLeaderAndFollowers(t)
		requireNoError(t, leader.Kill())
		c.consumeUnits(t, followers[0], "retry", 91).expectVerdict(t, 429, 90)
		c.consumeUnits(t, followers[1], "held", 91).expectVerdict(t, 429, 90)
		requireNoError(t, leader.Start())
		requireNoError(t, c.WaitReady(clustertest.NewContext(t)))
	})

	t.Run("a restart keeps what was spent before and after a snapshot", func(t *testing.T) {
		leader, _ := c.findLeaderAndFollowers(t)
		before, after := formatRequest("restart", "u", "before", 60), formatRequest("restart", "u", "after", 40)
		first := c.callConsume(t, leader, before)
		first.expectVerdict(t, 200, 40)
		// A follower may have the verdict before it has applied it, so any node may be ahead.
		c.callAsAdmin(t, leader, "GET /v1/policy", "").expectStatus(t, 200)
		var chargeIndex uint64
		for _, node := range c.Nodes() {
			chargeIndex = max(chargeIndex, c.fetchNodeStatus(t, node).AppliedIndex)
		}
		paddingRequests := make([]string, 50)
		for i := range paddingRequests {
			paddingRequests[i] = formatRequest("filler", "u", fmt.Sprint(i), 1)
		}
		for _, node := range c.Nodes() {
			clustertest.WaitUntil(t, node.Name+" has a snapshot", func() bool {
				done := c.fetchNodeStatus(t, node).SnapshotIndex >= chargeIndex
				if !done {
					c.consumeBatch(t, leader, paddingRequests...)
				}
				return done
			})
		}
		second := c.callConsume(t, leader, after)
		second.expectVerdict(t, 200, 0)
		for _, node := range c.Nodes() {
			requireNoError(t, node.Kill())
		}
		requireNoError(t, c.StartAll(clustertest.NewContext(t)))
		for _, node := range c.Nodes() {
			c.consumeUnits(t, node, "restart", 1).expectVerdict(t, 429, 0)
			c.callConsume(t, node, before).expectReplayOf(t, first)
			c.callConsume(t, node, after).expectReplayOf(t, second)
		}
	})
}

func TestNoQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""))
	leader, followers := c.findLeaderAndFollowers(t)
	for _, node := range followers {
		requireNoError(t, node.Pause())
	}
	// The first request is likely to reach the leader's log, and to commit later.
	rejections := map[string]apiResponse{}
	sendRejectedRequest := func() apiResponse {
		body := formatRequest("quorum", fmt.Sprint(len(rejections)), "r", 10)
		rejections[body] = c.callConsume(t, leader, body)
		rejections[body].expectProblem(t, 503, api.ProblemNoQuorum)
		return rejections[body]
	}
	sendRejectedRequest()
	clustertest.WaitUntil(
		t,
		"a rejection has may_have_charged: false",
		func() bool { return !sendRejectedRequest().mayHaveCharged() },
	)
	clustertest.WaitUntil(
		t,
		"the node is unready",
		func() bool { return c.callAPI(t, leader, "", "GET /readyz", "").Status == 503 },
	)
	c.callAsAdmin(t, leader, "PUT /v1/entitlements", `{"tenant_id":"other","tier":"pro"}`).
		expectProblem(t, 503, api.ProblemNoQuorum)
	c.callAsAdmin(t, leader, "GET /v1/keys", "").expectProblem(t, 503, api.ProblemNoQuorum)
	c.callAsAdmin(t, leader, "GET /v1/status", "").expectStatus(t, 200)
	// If each of these requests waited for the 2 s deadline, timeoutContext would expire.
	timeoutContext := clustertest.NewContext(t)
	for range 40 {
		if sendRejectedRequest().mayHaveCharged() || timeoutContext.Err() != nil {
			t.Fatal("a request during a known outage was not rejected immediately")
		}
	}

	for _, node := range followers {
		requireNoError(t, node.Resume())
	}
	c.expectAccurateMayHaveCharged(t, rejections)
}

func (r apiResponse) mayHaveCharged() bool { return r.MayHaveCharged == nil || *r.MayHaveCharged }

// expectAccurateMayHaveCharged checks, after the cluster has recovered, that may_have_charged was correct in each of
// rejections. Each request must cost 10 units and be its principal's only one.
func (c *cluster) expectAccurateMayHaveCharged(t *testing.T, rejections map[string]apiResponse) {
	t.Helper()
	node := c.Node("n1")
	for body, rejection := range rejections {
		if rejection.mayHaveCharged() {
			c.consumeUntilDecided(t, node, body).expectVerdict(t, 200, 90)
		} else {
			c.consumeUntilDecided(t, node, strings.Replace(body, `"r"`, `"new"`, 1)).expectVerdict(t, 200, 90)
		}
	}
}

func TestSplitBrain(t *testing.T) {
	t.Parallel()
	// The build must not count toward the timeout of the context.
	binary := clustertest.BuildBinary(t, "faults")
	testCluster, err := testbed.Start(clustertest.NewContext(t), testbed.Options{
		Binary:   binary,
		Dir:      t.TempDir(),
		Policy:   buildPolicy(1, ""),
		Recorder: history.NewRecorder(0, history.Policy{}),
	})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, testCluster.Close()) })
	c := connectToCluster(t, testCluster.Cluster)
	for _, from := range c.Nodes() {
		for _, to := range c.Nodes() {
			if from != to {
				requireNoError(t, testCluster.Network.Cut(from.Name, to.Name))
			}
		}
	}
	var mu sync.Mutex
	var calls sync.WaitGroup
	rejections := map[string]apiResponse{}
	for i := range 30 {
		calls.Go(func() {
			body := formatRequest("split", fmt.Sprint(i), "r", 10)
			r := c.callConsume(t, c.Nodes()[i%3], body)
			r.expectProblem(t, 503, api.ProblemNoQuorum)
			mu.Lock()
			defer mu.Unlock()
			rejections[body] = r
		})
	}
	calls.Wait()
	requireNoError(t, testCluster.Network.Heal())
	c.expectAccurateMayHaveCharged(t, rejections)
}
