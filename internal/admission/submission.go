package admission

import (
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster"
)

// submission proposes the requests of one call to the cluster.
type submission struct {
	controller *Controller
	token      APIToken
	deadline   time.Time
	decisions  []Decision
	// single backs decisions for a call with one request.
	single [1]Decision
	// forwarded is nil unless the request came from DecideForwarded.
	forwarded *forwardedCall

	admittedCount int
	builder       commandBuilder
	// proposal was built from view. needsLogEntry is false if view rejects every request in it.
	view          *fsm.View
	proposal      fsm.Proposal
	needsLogEntry bool
}

var submissionPool = sync.Pool{New: func() any { return new(submission) }}

func (s *submission) returnToPool() {
	*s = submission{}
	submissionPool.Put(s)
}

// decideAll sets the outcome of every decision that has no error yet.
func (s *submission) decideAll() {
	shedder := &s.controller.shedder
	admittedCount, sample := shedder.admitRequests(s.decisions)
	if admittedCount == 0 {
		return
	}
	s.admittedCount = admittedCount
	submitted, err := s.submitProposal()
	shedder.releaseRequests(s.decisions, sample)
	var submitErr *Error
	if err != nil {
		submitErr = ConvertClusterError(err)
	}
	for i := range s.decisions {
		switch decision := &s.decisions[i]; {
		case decision.Err != nil:
		case submitErr == nil:
			if result := &submitted.Results[0]; result.Status == fsm.DelayRequired {
				decision.Err = s.controller.delaySlots.newLimitError(submitted.Resent || result.Replayed)
			} else {
				decision.setOutcome(result, submitted.Resent)
			}
			submitted.Results = submitted.Results[1:]
		case !submitErr.MayHaveCharged &&
			(decision.pendingErr == errProviderUnavailable || decision.pendingErr == ErrOverloaded):
			// The wait that ended in pendingErr probably consumed the deadline.
			decision.Err = decision.pendingErr
		default:
			decision.Err = submitErr
		}
	}
}

// submitProposal returns a result for each admitted request. If all are rejected, it
// confirms that with a read barrier instead of a log entry.
func (s *submission) submitProposal() (cluster.SubmitResult, error) {
	node := s.controller.options.Cluster
	s.buildProposal(node.View(), false)
	if !s.needsLogEntry && time.Now().Before(s.deadline) {
		latestView, err := node.FetchLatestView()
		if err != nil {
			return cluster.SubmitResult{}, err
		}
		if s.buildProposal(latestView, true); !s.needsLogEntry {
			results := make([]fsm.Result, s.admittedCount)
			for i := range results {
				results[i].Status = fsm.Unpriced
			}
			return cluster.SubmitResult{Results: results}, nil
		}
	}
	return node.Submit(s.deadline, func(view *fsm.View) fsm.Proposal {
		if view != s.view {
			s.buildProposal(view, false)
		}
		return s.proposal
	})
}

// buildProposal builds the command of every admitted request from view. With detectRetries,
// a rejected request needs a log entry if its id has a verdict, which is then replayed.
func (s *submission) buildProposal(view *fsm.View, detectRetries bool) {
	options, command := &s.controller.options, &s.builder.command
	s.view, s.proposal, s.needsLogEntry = view, fsm.NewProposal(view, s.admittedCount), false
	s.builder = commandBuilder{matcher: s.controller.newRuleMatcher(view, s.token.Name)}
	isTokenValid := s.token.IsValidIn(view)
	for i := range s.decisions {
		decision := &s.decisions[i]
		if decision.Err != nil {
			continue
		}
		decision.pendingErr = nil
		if s.forwarded == nil {
			s.builder.buildCommand(view, decision)
		} else {
			s.forwarded.buildCommand(view, &s.builder)
			s.proposal.RequiresLatestView = s.proposal.RequiresLatestView || s.forwarded.dependsOnMissingKey
		}
		if !isTokenValid {
			// view may predate the token's creation, so the rejection requires the latest View.
			command.CostUnits, command.RuleMatches = 0, ""
			decision.pendingErr, s.proposal.RequiresLatestView = ErrInvalidToken, true
		}
		if options.EditRequest != nil {
			options.EditRequest(command)
		}
		s.proposal.AddRequest(command)
		decision.ruleMatches, decision.proposedCostUnits = command.RuleMatches, command.CostUnits
		s.needsLogEntry = s.needsLogEntry || decision.pendingErr == nil ||
			view.Rules.MatchesAuthenticationRule(command.RuleMatches) ||
			detectRetries && !decision.hasGeneratedID && options.Cluster.HasRequestRecord(command)
	}
}
