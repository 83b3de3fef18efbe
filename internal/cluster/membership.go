package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// MemberAction is a change of the cluster's members or of its leader.
type MemberAction string

// The values of MemberAction. Each action is idempotent.
const (
	// AddMember adds a node with an empty data directory as a non-voter. Once it has
	// caught up, the leader promotes it and removes any other member with the same name.
	AddMember    MemberAction = "add"
	RemoveMember MemberAction = "remove"
	// TransferLeadership with an empty name selects the ready voter with the longest log.
	TransferLeadership MemberAction = "transfer"
)

const (
	minVoters  = 2
	maxMembers = 9
	// memberChangeTimeout allows for an election and a few commits.
	memberChangeTimeout = 10 * time.Second
)

// RejectedError reports a membership change that is invalid or unsafe. A retry would also fail.
type RejectedError struct {
	Reason string
	// Status is fsm.TokenRevoked or fsm.IDReused if the state machine rejected the caller.
	Status fsm.Status
}

func (e *RejectedError) Error() string { return e.Reason }

func newRejectedError(format string, args ...any) error {
	return &RejectedError{Reason: fmt.Sprintf(format, args...)}
}

// MemberChange is an administrator's request to change the membership.
type MemberChange struct {
	Action MemberAction `json:"action"`
	Name   string       `json:"name"`
	// Token is the name of the API token that authorized the request.
	Token string `json:"token"`
	// Caller is zero in a request from a node that supports only fsm.InitialLevel.
	Caller fsm.Caller `json:"caller,omitzero"`
}

// memberChangeResponse is the leader's response. The change succeeded if both reasons are empty.
type memberChangeResponse struct {
	RejectionReason string     `json:"refusal,omitzero"`
	RetryReason     string     `json:"retry,omitzero"`
	Status          fsm.Status `json:"status,omitzero"`
	Replayed        bool       `json:"replayed,omitzero"`
}

// changeSubmitter is the part of proposer that membership uses.
type changeSubmitter interface {
	callSubmitter
	submitChange(*fsm.Change) (fsm.Result, error)
	submitChangeAs(fsm.Caller, fsm.Change) (fsm.Result, error)
}

// membership adds, promotes and removes members, transfers leadership, and raises the
// cluster level to the highest that all members support.
type membership struct {
	*localNode
	raft     raftNode
	machine  *machine
	router   *router
	commits  *commitTracker
	peers    *peerClient
	health   interface{ describeMissingQuorum() string }
	proposer changeSubmitter

	// mu serializes membership changes and level changes on the leader.
	mu sync.Mutex
}

// requestChange implements Node.ChangeMembers.
func (m *membership) requestChange(ctx context.Context, change MemberChange) (replayed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, memberChangeTimeout)
	defer cancel()
	var mayHaveApplied bool
	for {
		response := memberChangeResponse{RetryReason: m.health.describeMissingQuorum()}
		if route := m.router.loadRoute(); route.isLocal() {
			response, mayHaveApplied = m.handleChange(ctx, change), true
		} else if route.leader != "" {
			mayHaveApplied = true
			leaderName := parseNodeName(route.leader)
			response, err = callPeer[memberChangeResponse](ctx, m.peers, leaderName, pathMembers, change)
			if err != nil {
				response.RetryReason = err.Error()
			}
		}
		switch {
		case response.RejectionReason != "":
			return false, &RejectedError{Reason: response.RejectionReason, Status: response.Status}
		case response.RetryReason == "":
			return response.Replayed, nil
		case m.commits.measureOutage() > m.options.ProposalTimeout || !sleep.For(ctx, m.options.ElectionTimeout/4):
			return false, &UnavailableError{Reason: response.RetryReason, MayHaveApplied: mayHaveApplied}
		}
	}
}

// handleChange serves pathMembers.
func (m *membership) handleChange(ctx context.Context, change MemberChange) memberChangeResponse {
	m.mu.Lock()
	defer m.mu.Unlock()
	replayed, err := m.applyChange(ctx, change)
	if rejection, ok := errors.AsType[*RejectedError](err); ok {
		return memberChangeResponse{RejectionReason: rejection.Reason, Status: rejection.Status}
	} else if err != nil {
		return memberChangeResponse{RetryReason: err.Error()}
	}
	return memberChangeResponse{Replayed: replayed}
}

// applyChange stores the idempotency key last, so that a retry completes an interrupted change.
func (m *membership) applyChange(ctx context.Context, change MemberChange) (replayed bool, err error) {
	if !m.router.loadRoute().isLocal() {
		return false, raft.ErrNotLeader
	}
	checksCaller := change.Caller != fsm.Caller{} && m.machine.loadView().Level >= fsm.CallerLevel
	if checksCaller {
		if replayed, err = m.commitStep(fsm.CheckIdempotencyKey, change); replayed || err != nil {
			return replayed, err
		}
	}
	switch change.Action {
	case AddMember:
		err = m.addMember(ctx, change)
	case RemoveMember:
		err = m.removeMember(ctx, change)
	case TransferLeadership:
		err = m.transferLeadership(ctx, change.Name)
	default:
		err = newRejectedError("unknown action %q", change.Action)
	}
	if err == nil && checksCaller && change.Caller.IdempotencyKey != "" {
		if _, err := m.commitStep(fsm.StoreIdempotencyKey, change); err != nil {
			m.options.Logger.Warn("a membership change was applied, but its idempotency key was not stored",
				"error", err)
		}
	}
	return false, err
}

// commitStep commits a state machine change of the given kind on behalf of change's caller.
func (m *membership) commitStep(kind fsm.ChangeKind, change MemberChange) (replayed bool, err error) {
	step := fsm.Change{Kind: kind, Token: change.Token, Description: string(change.Action) + " " + change.Name}
	var result fsm.Result
	if change.Caller == (fsm.Caller{}) {
		result, err = m.proposer.submitChange(&step)
	} else {
		result, err = m.proposer.submitChangeAs(change.Caller, step)
	}
	if err == nil && result.Status != fsm.Done {
		err = &RejectedError{Reason: "the caller's token or idempotency key was rejected", Status: result.Status}
	}
	return result.Replayed, err
}

// recordRequest validates the token and records the requester in the ledger, before
// Raft's configuration entry.
func (m *membership) recordRequest(change MemberChange) error {
	change.Caller.IdempotencyKey = ""
	_, err := m.commitStep(fsm.RecordMembership, change)
	return err
}

func (m *membership) addMember(ctx context.Context, change MemberChange) error {
	report, err := m.peers.fetchReport(ctx, change.Name, reportRequest{})
	id := report.serverID()
	switch clusterLevel := m.machine.loadView().Level; {
	case err != nil:
		// This error is retried, because gossip may not have delivered the node's address yet.
		return fmt.Errorf("the leader cannot reach %s; start it first, with a directory issued for this cluster: %w",
			change.Name, err)
	case m.raft.isMember(id):
		return nil
	case report.LastIndex > 0:
		return newRejectedError("%s has data but is not a member; stop it, empty its data directory and restart it",
			change.Name)
	case report.Status.Level < clusterLevel:
		return newRejectedError("%s runs an older release: it supports level %d and the cluster is at level %d; "+
			"upgrade it first", change.Name, report.Status.Level, clusterLevel)
	case len(m.raft.listMembers()) >= maxMembers:
		return newRejectedError("the cluster already has the maximum of %d members", maxMembers)
	}
	if err := m.recordRequest(change); err != nil {
		return err
	}
	return awaitFuture(ctx, m.raft.AddNonvoter(id, raft.ServerAddress(id), 0, memberChangeTimeout))
}

func (m *membership) removeMember(ctx context.Context, change MemberChange) error {
	targets := slices.DeleteFunc(m.raft.listMembers(), func(server raft.Server) bool {
		return parseNodeName(server.ID) != change.Name
	})
	if len(targets) == 0 {
		return nil
	}
	if err := m.checkRemainingVoters(ctx, change.Name); err != nil {
		return err
	}
	if change.Name == m.options.Name {
		// The error makes the requester retry with the new leader.
		return errors.Join(m.transferLeadership(ctx, ""), errors.New("the leader is stepping down before its removal"))
	}
	err := m.recordRequest(change)
	for _, server := range targets {
		if err == nil {
			err = awaitFuture(ctx, m.raft.RemoveServer(server.ID, 0, memberChangeTimeout))
		}
	}
	return err
}

// checkRemainingVoters rejects a removal that would leave too few voters, or no ready quorum.
func (m *membership) checkRemainingVoters(ctx context.Context, removedName string) error {
	voters := m.raft.listVoters()
	if !slices.ContainsFunc(voters, hasName(removedName)) {
		return nil
	}
	remaining := slices.DeleteFunc(voters, hasName(removedName))
	if len(remaining) < minVoters {
		return newRejectedError("removing %s would leave one voter, and so one copy of the data; add a member first",
			removedName)
	}
	ready, quorumSize := m.fetchReadyReports(ctx, remaining, len(remaining)), computeQuorumSize(remaining)
	if len(ready) < quorumSize {
		return newRejectedError("removing %s would lose the quorum: of the %d voters left, %d must be ready and %d are",
			removedName, len(remaining), quorumSize, len(ready))
	}
	return nil
}

// fetchReadyReports is peerClient.fetchMemberReports without the members that are not ready.
func (m *membership) fetchReadyReports(ctx context.Context, members []raft.Server, minCount int) []peerReport {
	reports := m.peers.fetchMemberReports(ctx, members, reportRequest{}, minCount)
	return slices.DeleteFunc(reports, func(report peerReport) bool { return !report.Status.Ready })
}

// promoteReadyMembers promotes each non-voter that has caught up to a voter.
func (m *membership) promoteReadyMembers(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	nonvoters := slices.DeleteFunc(m.raft.listMembers(), func(server raft.Server) bool {
		return server.Suffrage == raft.Voter
	})
	for _, report := range m.fetchReadyReports(ctx, nonvoters, len(nonvoters)) {
		if err := m.promoteMember(ctx, report.serverID()); err != nil {
			m.options.Logger.Warn("promoting a new member failed; retrying", "node", report.Status.Name, "error", err)
		}
	}
}

func (m *membership) promoteMember(ctx context.Context, id raft.ServerID) error {
	// A member with the same name is this node before its data directory was emptied. It cannot vote again.
	for _, member := range m.raft.listMembers() {
		if parseNodeName(member.ID) == parseNodeName(id) && member.ID != id {
			if err := awaitFuture(ctx, m.raft.RemoveServer(member.ID, 0, memberChangeTimeout)); err != nil {
				return err
			}
		}
	}
	return awaitFuture(ctx, m.raft.AddVoter(id, raft.ServerAddress(id), 0, memberChangeTimeout))
}
