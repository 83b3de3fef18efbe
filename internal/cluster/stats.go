package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/fsm"
)

// Stats is a node's status and the additional values that are exported as metrics.
type Stats struct {
	NodeStatus
	State      fsm.Summary
	Rules      []fsm.RuleUsage
	HasLeader  bool
	VoterCount int
	// LagEntries and Lag are how far the applied state is behind the latest entry
	// that this node knows to be committed.
	LagEntries uint64
	Lag        time.Duration
	// ClusterSkew and CalendarSkew are how far cluster time and calendar time are ahead of
	// this node's wall clock. They are zero until the node has applied an entry.
	ClusterSkew, CalendarSkew time.Duration
}

// collectStats implements Node.CollectStats.
func (s *statusReporter) collectStats() Stats {
	last := s.commits.lastCommit.Load()
	stats := Stats{
		NodeStatus: s.buildLocalStatus(),
		HasLeader:  s.router.loadRoute().leader != "",
		VoterCount: len(s.raft.listVoters()),
	}
	stats.State, _ = s.machine.readSummary()
	stats.Rules = s.machine.listRuleUsage()
	if stats.ClusterTimeMs == 0 {
		return stats
	}
	if last != nil && last.index > stats.AppliedIndex {
		stats.LagEntries = last.index - stats.AppliedIndex
		stats.Lag = time.Duration(max(0, last.timestampMs-stats.ClusterTimeMs)) * time.Millisecond
	}
	if now := s.clock.estimateTime(); now.Term > 0 {
		stats.ClusterSkew = time.Duration(now.ClusterMs-now.WallMs) * time.Millisecond
		stats.CalendarSkew = stats.ClusterSkew + time.Duration(stats.State.Timestamp.CalendarOffsetMs)*time.Millisecond
	}
	return stats
}

// collectActivity serves pathActivity.
func (s *statusReporter) collectActivity(_ context.Context, seconds int) jsontext.Value {
	if s.options.Observer.CollectActivity == nil {
		return nil
	}
	return s.options.Observer.CollectActivity(seconds)
}

// gatherActivity implements Node.GatherActivity.
func (s *statusReporter) gatherActivity(
	ctx context.Context, seconds int, merge func(jsontext.Value) error,
) (missing []string) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var mu sync.Mutex
	var requests sync.WaitGroup
	for _, name := range sortUnique(append(listServerNames(s.raft.listMembers()), s.options.Name)) {
		requests.Go(func() {
			var activity jsontext.Value
			var err error
			if name == s.options.Name {
				activity = s.collectActivity(ctx, seconds)
			} else {
				activity, err = callPeer[jsontext.Value](ctx, s.peers, name, pathActivity, seconds)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil || merge(activity) != nil {
				missing = append(missing, name)
			}
		})
	}
	requests.Wait()
	slices.Sort(missing)
	return missing
}
