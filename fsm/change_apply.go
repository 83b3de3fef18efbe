package fsm

import (
	"errors"
	"slices"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// applyChangeOnce applies change, or returns the original result if change is a retransmission.
func (s *State) applyChangeOnce(change *Change) Result {
	if change.Nonce == 0 || change.Kind == ListEntitlements {
		return s.applyChangeIfAuthorized(change)
	}
	hasSameNonce := func(applied appliedChange) bool { return applied.nonce == change.Nonce }
	if i := slices.IndexFunc(s.appliedChanges, hasSameNonce); i >= 0 {
		cached := &s.appliedChanges[i]
		return Result{
			Status:  Done,
			Verdict: Verdict{DecidedAtMs: cached.atMs},
			Number:  cached.number,
			Receipt: cached.receipt,
		}
	}
	if s.view.Level >= CallerLevel {
		return s.applyChangeIdempotently(change)
	}
	result := s.applyChange(change)
	if result.Status == Done {
		applied := appliedChange{change.Nonce, result.DecidedAtMs, result.Number, result.Receipt}
		s.appliedChanges = append(s.appliedChanges[max(0, len(s.appliedChanges)+1-maxAppliedChanges):], applied)
	}
	return result
}

// applyChangeIfAuthorized applies change, unless it carries a token that is no longer valid.
func (s *State) applyChangeIfAuthorized(change *Change) Result {
	if secret, hasToken := change.Fields.Get(FieldTokenSecret); hasToken {
		caller := Caller{TokenName: change.Token}
		caller.TokenRole, _ = change.Fields.Get(FieldTokenRole)
		copy(caller.TokenSecret[:], secret)
		if !caller.IsValidIn(s.view) {
			return s.newResult(TokenRevoked)
		}
	}
	return s.applyChange(change)
}

// applyChange applies change atomically. A change that is already in effect returns Done and emits
// no record, so a client that lost the response can retry.
func (s *State) applyChange(change *Change) Result {
	record := &Record{Change: &ChangeRecord{Kind: change.Kind, Token: change.Token}}
	var payload string
	var err error
	switch change.Kind {
	case Bootstrap:
		s.bootstrap(change, record)
	case SetTokens:
		err = s.setTokens(change.Tokens, record)
	case RotatePolicyKeys:
		err = s.rotatePolicyKeys(&change.Rotation, record)
	case RaiseLevel:
		s.raiseLevel(change.Level, record)
	case SetRecordSecret:
		s.blinder.setSecret(change.RecordSecret)
	case SetPolicy:
		err = s.setPolicy(change.Envelope, change.Fields.ZoneTables(), record)
	case SetEntitlement:
		err = s.setEntitlement(&change.Entitlement, record)
	case RemoveEntitlement:
		removal := change.Entitlement
		removal.Tier = ""
		s.changeTier(&removal, record)
	case ListEntitlements:
		return s.listEntitlements(change)
	case BeginImport, StageImport, CommitImport, AbortImport:
		err = s.applyImportChange(change, record)
	case AddKeys, RevokeKeys, PurgeKeys:
		payload, err = s.applyKeyChange(change, record)
	case RevokeKey:
		err = s.revokeKey(change.KeyID, record)
	case AddRestriction, RenewRestriction, LiftRestriction, ReportBackend:
		err = s.applyRuleChange(change, record)
	case RecordMembership:
		record.Change.Text = change.Description
		s.emitRecord(record)
	}
	if err != nil {
		result := s.newResult(Rejected)
		if result.Reason = err.Error(); errors.Is(err, errImportBusy) {
			result.Status = Busy
		}
		return result
	}
	s.enforceHistoryLimits()
	result := s.newResult(Done)
	result.Number, result.Receipt, result.payload = record.Number, record.Receipt, payload
	return result
}

// publishView replaces the View with a copy that edit has modified. If isAdditive is true,
// proposals derived from earlier Views remain valid, unless they set RequiresLatestView.
func (s *State) publishView(isAdditive bool, edit func(*View)) {
	next := *s.view
	next.Revision++
	edit(&next)
	s.view, s.admin.revocations.trailingCount = &next, 0
	if !isAdditive {
		s.minValidRevision = next.Revision
	}
}

func (s *State) setPolicy(envelope []byte, zones policy.ZoneTables, record *Record) error {
	next, err := policy.Verify(envelope, s.view.PolicyKeys)
	if err != nil {
		return err
	}
	if err := s.view.CheckLevel(next.MinLevel, next.MinLevelFeature); err != nil {
		return err
	}
	if current := s.view.Policy; current != nil {
		if current.SHA256 == next.SHA256 {
			return nil
		}
		if err := policy.CheckSuccessor(current.Policy, next.Policy); err != nil {
			return err
		}
	}
	if err := s.assignments.entitlements.checkTiersRetained(next.Policy); err != nil {
		return err
	}
	if err := next.BindZones(zones); err != nil {
		return err
	}
	record.Change.Text, record.Change.Fields = string(envelope), record.Change.Fields.WithZoneTables(zones)
	s.emitRecord(record)
	s.assignments.setPolicy(compilePolicy(next, record.Receipt, s.calendar), s.view.PolicyKeys, s.timestamp.ClusterMs)
	rules := s.installRules(s.buildRuleStates(next.Policy))
	s.publishView(false, func(v *View) { v.Policy, v.Rules = next, rules })
	return nil
}
