package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// StatusOptions selects what Node.FetchStatus collects.
type StatusOptions struct {
	// Local omits the other nodes.
	Local bool
	// Digest makes every node hash its entire state, at the same index if there is a quorum.
	Digest bool
}

// readiness is the part of healthMonitor that a status reports.
type readiness interface {
	findNotReadyReason() string
	findConsensusProblem() string
}

// memberLister is the part of accessControl that a status reports.
type memberLister interface {
	listKnownMembers() []raft.Server
	isRemoved() bool
}

// statusReporter builds this node's status, and collects the status of the other nodes.
type statusReporter struct {
	*localNode
	raft     raftNode
	machine  *machine
	router   *router
	commits  *commitTracker
	clock    *clusterClock
	peers    *peerClient
	access   memberLister
	health   readiness
	proposer callSubmitter
}

// fetchClusterStatus implements Node.FetchStatus.
func (s *statusReporter) fetchClusterStatus(ctx context.Context, options StatusOptions) Status {
	request := reportRequest{Digest: options.Digest}
	if options.Digest && s.health.findConsensusProblem() == "" {
		capture := newCall()
		capture.captureState = true
		request.CapturedIndex = s.proposer.submitOnce(capture).index
	}
	members, names := s.access.listKnownMembers(), []string{s.options.Name}
	if !options.Local {
		names = s.listNodeNames(members)
	}
	status := Status{Nodes: make([]NodeStatus, len(names))}
	var requests sync.WaitGroup
	for i, name := range names {
		requests.Go(func() { status.Nodes[i] = s.fetchNodeStatus(ctx, name, members, request) })
	}
	requests.Wait()

	_, leader := s.raft.LeaderWithID()
	status.Leader = parseNodeName(leader)
	var latestTerm uint64
	for _, node := range status.Nodes {
		switch {
		case node.Role == RoleLeader && node.Term >= latestTerm:
			status.Leader, latestTerm = node.Name, node.Term
		case node.Role == RoleUnreachable && node.Name == status.Leader:
			status.Leader = ""
		}
	}
	return status
}

// listNodeNames returns this node, every live peer, and members or, before bootstrap, the initial members.
func (s *statusReporter) listNodeNames(members []raft.Server) []string {
	names := append(listServerNames(members), s.options.Name)
	if len(members) == 0 {
		names = append(names, s.options.InitialMembers...)
	}
	for _, peer := range s.options.Network.Peers() {
		if peer.Alive {
			names = append(names, peer.Name)
		}
	}
	return sortUnique(names)
}

func (s *statusReporter) fetchNodeStatus(
	ctx context.Context, name string, members []raft.Server, request reportRequest,
) NodeStatus {
	// The first request detects an unreachable node without waiting for digestReportTimeout.
	report, err := s.peers.fetchReport(ctx, name, reportRequest{})
	if err == nil && request.Digest {
		report, err = s.peers.fetchReport(ctx, name, request)
	}
	if err == nil {
		report.Status.Member = slices.ContainsFunc(members, hasID(report.serverID()))
		return report.Status
	}
	status := NodeStatus{
		Name:    name,
		URL:     findAPIURL(s.options.Network, name),
		Role:    RoleUnreachable,
		Problem: fmt.Sprintf("%s cannot reach it: %v", s.options.Name, err),
	}
	if i := slices.IndexFunc(members, hasName(name)); i >= 0 {
		status.ID = parseDirectoryID(members[i].ID)
		status.Member, status.Voter = true, members[i].Suffrage == raft.Voter
	}
	return status
}

// buildReport serves pathReport.
func (s *statusReporter) buildReport(ctx context.Context, request reportRequest) peerReport {
	report := peerReport{
		BootstrapConfigHash: hashBootstrapConfig(&s.options),
		IsSuspectDown:       request.Suspect != "" && s.peers.isProcessDown(ctx, request.Suspect),
		Status:              s.buildLocalStatus(),
	}
	if request.Digest {
		ctx, cancel := context.WithTimeout(ctx, s.options.ProposalTimeout)
		defer cancel()
		s.machine.awaitApplied(ctx, request.CapturedIndex, retryInterval)
		digest, index := s.machine.computeStateDigest(request.CapturedIndex)
		report.Status.StateDigest, report.Status.StateIndex = digest.String(), index
	}
	for _, member := range s.raft.listMembers() {
		report.Members = append(report.Members, member.ID)
	}
	report.LastIndex, report.Time = s.raft.LastIndex(), s.clock.estimateTime()
	return report
}

func (s *statusReporter) buildLocalStatus() NodeStatus {
	summary, appliedIndex := s.machine.readSummary()
	status := NodeStatus{
		Name:          s.options.Name,
		ID:            parseDirectoryID(s.id),
		URL:           findAPIURL(s.options.Network, s.options.Name),
		Role:          RoleFollower,
		Voter:         slices.ContainsFunc(s.raft.listVoters(), hasID(s.id)) && !s.access.isRemoved(),
		Problem:       s.health.findNotReadyReason(),
		Level:         s.options.Level,
		ClusterLevel:  s.machine.loadView().Level,
		Term:          s.raft.CurrentTerm(),
		AppliedIndex:  appliedIndex,
		SnapshotIndex: s.store.Snapshots.Latest().Index,
		HistoryDigest: fmt.Sprintf("%016x", summary.HistoryDigest),
		ClusterTimeMs: summary.Timestamp.ClusterMs,
		Buckets:       summary.Buckets,
		Requests:      summary.Requests,
		Entitlements:  summary.Entitlements,
		Ledger:        new(s.options.Ledger.Status()),
	}
	status.Ready = status.Problem == ""
	switch s.raft.State() {
	case raft.Leader:
		status.Role = RoleLeader
	case raft.Candidate:
		status.Role = RoleCandidate
	}
	var tableWarnings []string
	if policy := s.machine.loadView().Policy; policy != nil {
		status.PolicyVersion = policy.Version
		tableWarnings = listTableWarnings(&summary, &policy.Tables, s.machine.listRuleUsage())
	}
	if s.options.ExtendStatus != nil {
		s.options.ExtendStatus(&status)
	}
	status.Warnings = append(status.Warnings, tableWarnings...)
	return status
}
