package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

const (
	pollInterval     = 25 * time.Millisecond
	requestTimeout   = 5 * time.Second
	maxResponseBytes = 1 << 20
)

// WaitForLeader waits until a running, unpaused node is the leader, no node reports a later term, and a quorum is
// reachable. It returns that node.
func (c *Cluster) WaitForLeader(ctx context.Context) (*Node, error) {
	var leader *Node
	err := c.pollUntil(ctx, "a leader", func() error {
		var term uint64
		lastErr := errors.New("there is no leader")
		leader = nil
		for _, node := range c.listActiveNodes() {
			status, err := node.FetchStatus(ctx)
			if err != nil {
				lastErr = err
				continue
			}
			for _, report := range status.Nodes {
				if report.Term > term {
					term, leader = report.Term, nil
				}
				if report.Term == term && report.Role == api.RoleLeader {
					leader = c.Node(report.Name)
				}
			}
			// A partitioned node may still report itself as leader, so also require a reachable quorum.
			if leader != nil && leader.isActive() && reportsQuorum(status) {
				return nil
			}
		}
		leader = nil
		return lastErr
	})
	return leader, err
}

func reportsQuorum(status api.Status) bool {
	var reachableMargin int
	for _, report := range status.Nodes {
		switch {
		case !report.Voter:
		case report.Role == api.RoleUnreachable:
			reachableMargin--
		default:
			reachableMargin++
		}
	}
	return reachableMargin > 0
}

// WaitReady waits until every node that is neither stopped nor paused is ready.
func (c *Cluster) WaitReady(ctx context.Context) error {
	return c.pollUntil(ctx, "the nodes to be ready", func() error {
		for _, node := range c.listActiveNodes() {
			if _, err := node.fetchPath(ctx, api.PathReady); err != nil {
				return err
			}
		}
		return nil
	})
}

// WaitReady waits until this node is ready.
func (n *Node) WaitReady(ctx context.Context) error { return n.waitForEndpoint(ctx, api.PathReady) }

// WaitHealthy waits until this node's API responds, with or without a cluster.
func (n *Node) WaitHealthy(ctx context.Context) error { return n.waitForEndpoint(ctx, api.PathHealth) }

func (n *Node) waitForEndpoint(ctx context.Context, path string) error {
	return pollUntil(ctx, n.Name, []*Node{n}, func() error {
		_, err := n.fetchPath(ctx, path)
		return err
	})
}

// FetchStatus returns the cluster status as reported by this node, without failover.
func (n *Node) FetchStatus(ctx context.Context) (api.Status, error) {
	var status api.Status
	body, err := n.fetchPath(ctx, api.PathStatus)
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

func (n *Node) fetchPath(ctx context.Context, path string) ([]byte, error) {
	n.mu.Lock()
	url := n.URL + path
	n.mu.Unlock()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+n.cluster.adminToken)
	response, err := n.cluster.httpClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.Name, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s responded to %s with %s: %s", n.Name, path, response.Status, body)
	}
	return body, err
}

func (n *Node) isActive() bool {
	p := n.currentProcess()
	return p.isRunning() && !p.paused.Load()
}

func (c *Cluster) listActiveNodes() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return !n.isActive() })
}

func (c *Cluster) pollUntil(ctx context.Context, description string, attempt func() error) error {
	return pollUntil(ctx, description, c.Nodes(), attempt)
}

// pollUntil calls attempt until it returns nil. It fails when ctx is done or when one of nodes has exited
// unexpectedly; calling Kill on such a node marks its exit as expected.
func pollUntil(ctx context.Context, description string, nodes []*Node, attempt func() error) error {
	var lastErr error
	for {
		err := attempt()
		for _, node := range nodes {
			if p := node.currentProcess(); !p.isRunning() && !p.exitExpected.Load() {
				return node.ExitReport()
			}
		}
		if err == nil {
			return nil
		}
		// Keep the previous error if ctx interrupted this attempt, because it describes the cluster's state.
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", description, ctx.Err(), lastErr)
		}
	}
}
