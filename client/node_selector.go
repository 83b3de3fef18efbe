package client

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// probeInterval is the minimum time between health checks of a leader that this client could not reach.
const probeInterval = time.Second

// nodeSelector selects the node for each attempt: the leader if it is known and reachable, and otherwise
// any node that responds, since followers forward requests.
type nodeSelector struct {
	urls      []string
	isHealthy func(node int) bool

	mu      sync.Mutex
	current int
	// suspect is set for nodes that failed and have not responded since. Other nodes may still report one
	// as the leader if only this client cannot reach it.
	suspect   []bool
	nextProbe time.Time
}

func newNodeSelector(endpoints []string, isHealthy func(node int) bool) (*nodeSelector, error) {
	if len(endpoints) == 0 {
		return nil, errors.New("no Endpoints are given")
	}
	n := &nodeSelector{isHealthy: isHealthy}
	for _, endpoint := range endpoints {
		base, err := normalizeEndpoint(endpoint)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(n.urls, base) {
			n.urls = append(n.urls, base)
		}
	}
	n.suspect = make([]bool, len(n.urls))
	return n, nil
}

// normalizeEndpoint validates an endpoint and returns its canonical form.
func normalizeEndpoint(endpoint string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(endpoint))
	if err == nil && u.User != nil {
		return "", fmt.Errorf("endpoint %q contains a user name; use Token", u.Redacted())
	}
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
		strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return "", fmt.Errorf("endpoint %q is not of the form https://HOST:PORT", endpoint)
	}
	if u.Scheme == "http" && !isLoopback(u.Hostname()) {
		return "", fmt.Errorf(
			"endpoint %q would carry the token in the clear; use https, as nodes do beyond loopback",
			endpoint,
		)
	}
	return u.Scheme + "://" + strings.ToLower(u.Host), nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

func (n *nodeSelector) selectNode() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.current
}

// recordFailure selects the next node. Concurrent failures of one node advance the selection only once.
func (n *nodeSelector) recordFailure(node int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.suspect[node] = true
	if n.current == node {
		n.current = (node + 1) % len(n.urls)
	}
}

// recordSuccess clears a node's suspect flag, and selects the leader that the node reported, if any.
func (n *nodeSelector) recordSuccess(node int, leaderURL string) {
	leader := -1
	if leaderURL != "" {
		if base, err := normalizeEndpoint(leaderURL); err == nil {
			leader = slices.Index(n.urls, base)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.suspect[node] = false
	switch {
	case leader < 0:
	case !n.suspect[leader]:
		n.current = leader
	case time.Now().After(n.nextProbe):
		n.nextProbe = time.Now().Add(probeInterval)
		go n.probeNode(leader)
	}
}

// probeNode runs a health check in the background, so that no caller waits for a suspect node.
func (n *nodeSelector) probeNode(node int) {
	if n.isHealthy(node) {
		n.recordSuccess(node, "")
	}
}
