package cluster

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/fsm"
)

// NewDeadline returns the deadline for a proposal that is submitted now.
func (n *Node) NewDeadline() time.Time { return n.newDeadline() }

// Submit commits the proposal that buildProposal derives from this node's View, and
// returns one result per command. It calls buildProposal again if the View was stale,
// and retries across elections until deadline. Its errors are *UnavailableError.
func (n *Node) Submit(deadline time.Time, buildProposal func(*fsm.View) fsm.Proposal) (SubmitResult, error) {
	return n.proposer.submitProposal(deadline, buildProposal)
}

// SubmitChange commits a change that does not depend on a View, without validating a token.
func (n *Node) SubmitChange(change *fsm.Change) (fsm.Result, error) {
	return n.proposer.submitChange(change)
}

// SubmitChangeAs commits a change at most once per idempotency key. The result is
// fsm.TokenRevoked if the caller's token is invalid when the change is applied.
func (n *Node) SubmitChangeAs(caller fsm.Caller, change fsm.Change) (fsm.Result, error) {
	return n.proposer.submitChangeAs(caller, change)
}

// View returns the configuration that this node has applied. It may be stale.
func (n *Node) View() *fsm.View { return n.machine.loadView() }

// FetchLatestView returns a View that includes every change completed before the call.
// It writes nothing to the log, except on a follower below readBarrierLevel. Its
// errors are *UnavailableError.
func (n *Node) FetchLatestView() (*fsm.View, error) { return n.readBarrier.fetchLatestView() }

// Tokens returns the replicated API tokens, or Options.Tokens until this node has applied any.
func (n *Node) Tokens() fsm.TokenSet {
	if tokens := n.View().Tokens; len(tokens.All) > 0 {
		return tokens
	}
	return n.options.Tokens
}

// HasRequestRecord reports whether this node's replica stores a verdict for the
// request's ID. It sees every verdict that precedes the node's View in the log.
func (n *Node) HasRequestRecord(request *fsm.Request) bool {
	return n.machine.hasRequestRecord(request)
}

// HasKeyTombstone reports whether this node's replica has purged the API key with secretSHA256.
func (n *Node) HasKeyTombstone(secretSHA256 *fsm.Digest) bool {
	return n.machine.hasKeyTombstone(secretSHA256)
}

// NowMs returns this node's estimate of cluster time. It must not be used to refill a bucket.
func (n *Node) NowMs() int64 { return n.clock.estimateClusterMs() }

// ChangeMembers asks the leader to apply change, unless it was already applied under
// the same idempotency key. Its errors are *RejectedError and *UnavailableError.
func (n *Node) ChangeMembers(ctx context.Context, change MemberChange) (replayed bool, err error) {
	return n.membership.requestChange(ctx, change)
}

// MemberNames returns the sorted names of the members in this node's Raft configuration.
func (n *Node) MemberNames() []string { return listServerNames(n.raft.listMembers()) }

// LeaderURL returns the leader's API URL, or "" if there is no leader or it is this node.
func (n *Node) LeaderURL() string { return n.router.findLeaderURL() }

// NotReadyReason returns the reason why the node is not ready, or "" if it is ready.
func (n *Node) NotReadyReason() string { return n.health.findNotReadyReason() }

// FetchStatus returns the status of every member, and of any running node that is
// not a member. It does not need a quorum.
func (n *Node) FetchStatus(ctx context.Context, options StatusOptions) Status {
	return n.status.fetchClusterStatus(ctx, options)
}

// CollectStats returns this node's statistics. It contacts no other node.
func (n *Node) CollectStats() Stats { return n.status.collectStats() }

// GatherActivity calls merge with the result of Observer.CollectActivity on this node
// and on every other member, serially and in order of arrival. It returns the sorted
// names of the nodes that did not respond in time or for which merge failed.
func (n *Node) GatherActivity(ctx context.Context, seconds int, merge func(jsontext.Value) error) (missing []string) {
	return n.status.gatherActivity(ctx, seconds, merge)
}
