package cluster

import (
	"math"
	"math/rand/v2"

	"github.com/quorumgate/quorumgate/fsm"
)

// anyRevision is the Revision of a proposal that never becomes stale.
const anyRevision = math.MaxUint64

// submitChange implements Node.SubmitChange.
func (p *proposer) submitChange(change *fsm.Change) (fsm.Result, error) {
	change.Nonce = rand.Uint64()
	submitted, err := p.submitProposal(p.newDeadline(), func(*fsm.View) fsm.Proposal {
		return newChangeProposal(change, anyRevision)
	})
	if err != nil {
		return fsm.Result{}, err
	}
	return submitted.Results[0], nil
}

// submitChangeAs implements Node.SubmitChangeAs.
func (p *proposer) submitChangeAs(caller fsm.Caller, change fsm.Change) (fsm.Result, error) {
	change.Token, change.Nonce = caller.TokenName, rand.Uint64()
	if caller.IdempotencyKey != "" {
		change.Nonce = caller.DeriveNonce(&change)
	}
	var isRevoked bool
	submitted, err := p.submitProposal(p.newDeadline(), func(view *fsm.View) fsm.Proposal {
		isRevoked = view.Level < fsm.CallerLevel && !caller.IsValidIn(view)
		switch {
		case isRevoked:
			return newSyncProposal(view)
		case view.Level < fsm.CallerLevel:
			// Apply cannot validate the token at this level, but any token change makes the proposal stale.
			return newChangeProposal(&change, view.Revision)
		}
		change.Fields = caller.AddToFields(change.Fields)
		return newChangeProposal(&change, anyRevision)
	})
	switch {
	case err != nil:
		return fsm.Result{}, err
	case isRevoked && submitted.Resent:
		return fsm.Result{}, &UnavailableError{Reason: "the token was revoked during the call", MayHaveApplied: true}
	case isRevoked:
		return fsm.Result{Status: fsm.TokenRevoked}, nil
	}
	return submitted.Results[0], nil
}

func newChangeProposal(change *fsm.Change, revision uint64) fsm.Proposal {
	proposal := fsm.Proposal{Revision: revision}
	proposal.AddChange(change)
	return proposal
}

// newSyncProposal returns a proposal whose result is fsm.Done only if view is the latest.
func newSyncProposal(view *fsm.View) fsm.Proposal {
	proposal := newChangeProposal(&fsm.Change{Kind: fsm.Sync}, view.Revision)
	proposal.RequiresLatestView = true
	return proposal
}

// newInternalProposal returns a proposal that never becomes stale or expires, for a
// change that the cluster itself initiates.
func newInternalProposal(change *fsm.Change) fsm.Proposal {
	proposal := newChangeProposal(change, anyRevision)
	proposal.DeadlineMs = math.MaxInt64
	return proposal
}
