package cluster

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/transport"
)

const (
	accessCheckInterval = 100 * time.Millisecond
	memberPollInterval  = 500 * time.Millisecond
)

// accessControl restricts peer streams to members, and detects this node's own removal.
type accessControl struct {
	*localNode
	raft    raftNode
	machine *machine
	peers   *peerClient

	reported atomic.Pointer[reportedMembers]
}

// reportedMembers is the membership according to a peer. A node that receives no log entries
// uses it to learn that it was removed, or that a leader missing from its configuration is a member.
type reportedMembers struct {
	appliedIndex uint64
	ids          []raft.ServerID
}

// loadReportedMembers returns nil unless the reporting peer's applied index is at least this node's.
func (a *accessControl) loadReportedMembers() *reportedMembers {
	if reported := a.reported.Load(); reported != nil && reported.appliedIndex >= a.machine.appliedIndex.Load() {
		return reported
	}
	return nil
}

func (a *accessControl) isRemoved() bool {
	reported := a.loadReportedMembers()
	return reported != nil && !slices.Contains(reported.ids, a.id)
}

func describeRemoval(name string) string {
	return fmt.Sprintf("this node was removed from the cluster; stop it and delete its directory, or "+
		"empty its data directory, restart it and run `quorumgate member add %s`", name)
}

// listKnownMembers returns the Raft configuration. On a removed node, whose configuration
// may be stale, it returns the members that a peer reported.
func (a *accessControl) listKnownMembers() []raft.Server {
	reported := a.loadReportedMembers()
	if reported == nil || slices.Contains(reported.ids, a.id) {
		return a.raft.listMembers()
	}
	var members []raft.Server
	for _, id := range reported.ids {
		members = append(members, raft.Server{ID: id, Suffrage: raft.Voter})
	}
	return members
}

// isTrustedPeer reports whether the named node is a member. A node without a configuration
// trusts every node with a valid certificate, since any of them may send it the log.
func (a *accessControl) isTrustedPeer(name string) bool {
	if members := a.raft.listMembers(); len(members) == 0 || slices.ContainsFunc(members, hasName(name)) {
		return true
	}
	reported := a.loadReportedMembers()
	return reported != nil &&
		slices.ContainsFunc(reported.ids, func(id raft.ServerID) bool { return parseNodeName(id) == name })
}

// allowsStream is the transport.AccessFilter. The control stream is filtered by restrictToMembers instead.
func (a *accessControl) allowsStream(peer, stream string) bool {
	return stream == controlStream || a.isTrustedPeer(peer)
}

type peerNameKey struct{}

func storePeerName(ctx context.Context, conn net.Conn) context.Context {
	if peer, hasCertificate := conn.(*transport.Conn); hasCertificate {
		return context.WithValue(ctx, peerNameKey{}, peer.PeerName())
	}
	return ctx
}

// restrictToMembers allows non-members only pathReport, which contains no client data. From
// it, an empty node learns that the cluster exists, and a removed node that it was removed.
func (a *accessControl) restrictToMembers(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, hasName := r.Context().Value(peerNameKey{}).(string)
		if hasName && r.URL.Path != pathReport && !a.isTrustedPeer(name) {
			http.Error(w, transport.ErrAccessDenied.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// closeDeniedConnections periodically disconnects nodes that are no longer members.
func (a *accessControl) closeDeniedConnections() {
	for sleep.For(a.ctx, accessCheckInterval) {
		a.options.Network.CloseDenied()
	}
}

// pollMembers fetches the membership from peers while this node has a log but cannot commit.
func (a *accessControl) pollMembers(health availability) {
	for ; a.ctx.Err() == nil; sleep.For(a.ctx, memberPollInterval) {
		if a.raft.LastIndex() == 0 || health.findConsensusProblem() == "" {
			a.reported.Store(nil)
			continue
		}
		names := a.peers.mergePeerNames(listServerNames(a.raft.listMembers()))
		names = slices.DeleteFunc(names, func(name string) bool { return name == a.options.Name })
		wasRemoved, latest := a.isRemoved(), a.reported.Load()
		for report := range a.peers.streamReports(a.ctx, names, reportRequest{}) {
			if len(report.Members) > 0 && (latest == nil || report.Status.AppliedIndex >= latest.appliedIndex) {
				latest = &reportedMembers{report.Status.AppliedIndex, report.Members}
			}
		}
		if a.reported.Store(latest); a.isRemoved() && !wasRemoved {
			a.options.Logger.Warn(describeRemoval(a.options.Name))
		}
	}
}
