package cluster

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// route is the destination of batches under one leader and term.
type route struct {
	// leader is empty if there is no leader, or while this node initializes its term as leader.
	leader raft.ServerID
	term   uint64
	// clock is set only if the leader is this node.
	clock *leaderClock
	// barrierIndex is the index of the term's last Raft barrier, if the leader is this node.
	// Every entry up to it is applied, although machine.appliedIndex does not count barriers.
	barrierIndex uint64
	// leaderURL caches the leader's API URL.
	leaderURL atomic.Pointer[string]

	// ctx is cancelled when the route is replaced or the node stops.
	ctx    context.Context
	cancel context.CancelFunc
}

// isLocal reports whether this node is the leader and can commit batches.
func (r *route) isLocal() bool { return r.clock != nil }

// router holds the current route.
type router struct {
	*localNode
	commits *commitTracker
	current atomic.Pointer[route]
}

func newRouter(local *localNode, commits *commitTracker) *router {
	r := &router{localNode: local, commits: commits}
	r.replaceRoute(&route{})
	return r
}

func (r *router) loadRoute() *route { return r.current.Load() }

// replaceRoute makes next the current route, cancels the previous one and returns next.
func (r *router) replaceRoute(next *route) *route {
	next.ctx, next.cancel = context.WithCancel(r.ctx)
	if next.leader == "" {
		r.commits.recordFailure()
	} else if onLeaderElected := r.options.Observer.OnLeaderElected; onLeaderElected != nil {
		onLeaderElected()
	}
	if previous := r.current.Swap(next); previous != nil {
		previous.cancel()
	}
	return next
}

// findLeaderURL implements Node.LeaderURL.
func (r *router) findLeaderURL() string {
	route := r.loadRoute()
	if route.isLocal() || route.leader == "" {
		return ""
	}
	if url := route.leaderURL.Load(); url != nil {
		return *url
	}
	url := findAPIURL(r.options.Network, parseNodeName(route.leader))
	if url != "" {
		route.leaderURL.Store(&url)
	}
	return url
}

// findAPIURL returns the API URL that the named node has gossiped, or "".
func findAPIURL(network Network, name string) string {
	for _, peer := range network.Peers() {
		if peer.Name == name {
			return peer.APIURL
		}
	}
	return ""
}
