package fsm

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Apply applies one log entry and appends the result of each of its commands to results. It calls
// onRecord for each record; the record is reused, so onRecord must copy anything that it retains.
//
// An error means that this build cannot interpret entry. The entry may have been partially applied,
// so the State must not be used again.
func (s *State) Apply(entry []byte, results []Result, onRecord func(*Record)) ([]Result, error) {
	r := binenc.NewReader(entry)
	timestamp, err := readHeader(&r, "entry", entryVersion)
	if err != nil {
		return results, err
	}
	s.onRecord = onRecord
	s.advanceTime(timestamp)
	for prefetchedCount := 0; r.More(); prefetchedCount-- {
		if prefetchedCount == 0 {
			prefetchedCount = s.prefetchRows(r)
		}
		proposal := ReadProposal(&r)
		if r.Err() != nil {
			break
		}
		if results, err = s.applyProposal(&proposal, results); err != nil {
			return results, err
		}
	}
	return results, r.Err()
}

// RecordMembers emits a record of the current Raft membership. Raft stores membership in
// configuration entries, which do not reach Apply.
func (s *State) RecordMembers(description string, onRecord func(*Record)) {
	s.onRecord = onRecord
	s.applyChange(&Change{Kind: RecordMembership, Description: description})
}

// advanceTime sets the current time and runs the expiry and sweep work that is due. That work
// depends only on timestamps, so it is independent of how commands are batched into entries.
func (s *State) advanceTime(timestamp Timestamp) {
	previousMs := s.timestamp.ClusterMs
	s.timestamp = Timestamp{
		ClusterMs:        max(previousMs, timestamp.ClusterMs),
		CalendarOffsetMs: timestamp.CalendarOffsetMs,
	}
	if timestamp.CalendarOffsetMs != s.calendar.OffsetMs {
		s.correctCalendar()
	}
	if nowMs := s.timestamp.ClusterMs; nowMs > previousMs {
		s.expireRestrictions()
		s.requests.expire(nowMs, nowMs-previousMs)
		s.runSweepSteps(nowMs/sweepStepMs - previousMs/sweepStepMs)
	}
}

// correctCalendar applies a new calendar offset. Fixed windows receive it through a new epoch, like
// a policy change.
func (s *State) correctCalendar() {
	s.calendar = s.calendar.WithOffset(s.timestamp.CalendarOffsetMs, s.timestamp.ClusterMs)
	view := *s.view
	view.Rules, view.CalendarOffsetMs = s.installRules(slices.Clone(s.rules.states)), s.calendar.OffsetMs
	s.view = &view
	if history := &s.assignments; len(history.policyEpochs) > 0 && history.currentPolicy().usesCalendar() {
		current := history.policyEpochs[len(history.policyEpochs)-1]
		recompiled := compilePolicy(current.compiled.signed, current.compiled.ref.Receipt, s.calendar)
		history.setPolicy(recompiled, current.signingKeys, s.timestamp.ClusterMs)
		s.enforceHistoryLimits()
	}
}

func (s *State) applyProposal(proposal *Proposal, results []Result) ([]Result, error) {
	var rejection Result
	switch {
	case proposal.Level > MaxLevel:
		return results, fmt.Errorf("level %d: %w", proposal.Level, ErrNewerFormat)
	case proposal.Level > s.view.Level:
		rejection = s.newResult(Rejected)
		rejection.Reason = s.view.CheckLevel(proposal.Level, "the command").Error()
	case proposal.DeadlineMs < s.timestamp.ClusterMs:
		rejection = s.newResult(Expired)
	case s.isStale(proposal):
		rejection = s.newResult(Stale)
	}
	r := binenc.NewReader(proposal.commands)
	s.record.Decision.Request = Request{}
	for range proposal.count {
		if results = append(results, rejection); rejection.Status == 0 {
			if err := s.applyCommand(&r, &results[len(results)-1]); err != nil {
				return results, err
			}
		}
	}
	return results, nil
}

// isStale reports whether a change since the proposal's View may affect its commands.
func (s *State) isStale(proposal *Proposal) bool {
	if proposal.Revision >= s.view.Revision {
		return false
	}
	return proposal.Revision < s.minValidRevision ||
		proposal.RequiresLatestView && proposal.Revision < s.view.Revision-s.admin.revocations.trailingCount ||
		s.usesRevokedKey(proposal)
}

// applyCommand returns an error for a command tag, field or change kind that this
// build does not know. An invalid value in a known command is Malformed on every build.
func (s *State) applyCommand(r *binenc.Reader, result *Result) (err error) {
	var fields Fields
	tag := r.Byte()
	if tag == commandWithFields {
		if encoded := r.Bytes(); string(encoded) == string(s.lastFields) {
			fields = s.lastFields
		} else if fields, err = ParseFields(encoded); err != nil {
			return err
		}
		s.lastFields = fields
		tag = r.Byte()
	}
	switch {
	case r.Err() != nil:
	case tag == commandRequest:
		request := &s.record.Decision.Request
		if request.readFrom(r, &s.stringArena); r.Err() == nil {
			request.Fields, s.record.Decision.Fields = fields, ""
			*result = s.applyRequest()
		}
	case tag == commandChange:
		change, err := readChange(r)
		if err != nil {
			return err
		}
		if r.Err() == nil {
			change.Fields = fields
			*result = s.applyChangeOnce(change)
		}
	default:
		return fmt.Errorf("command tag %d: %w", tag, ErrNewerFormat)
	}
	if r.Err() != nil {
		*result = s.newResult(Malformed)
	}
	return nil
}

// skipToRequest reads the next command's tag and Fields, and reports whether it is a request.
func skipToRequest(r *binenc.Reader) bool {
	tag := r.Byte()
	if tag == commandWithFields {
		r.Bytes()
		tag = r.Byte()
	}
	return tag == commandRequest
}

func (s *State) newResult(status Status) Result {
	return Result{Status: status, Verdict: Verdict{DecidedAtMs: s.timestamp.ClusterMs}}
}

// emitRecord assigns the number, timestamps and receipt of record, and passes it to s.onRecord.
func (s *State) emitRecord(record *Record) {
	record.Number = s.recordCount
	record.ClusterMs, record.CalendarMs = s.timestamp.ClusterMs, s.calendarMs()
	request := &record.Decision.Request
	matches, fingerprint := request.RuleMatches, request.Fingerprint
	s.blinder.blindRequest(request)
	s.countPrunable(record)
	record.Receipt = record.hashLeaf(s.labelDigests.getDigest(record.Decision.Verdict.Label))
	s.recordCount++
	s.historyDigest = bits.RotateLeft64(s.historyDigest, 1) + binary.LittleEndian.Uint64(record.Receipt[:])
	s.onRecord(record)
	request.RuleMatches, request.Fingerprint = matches, fingerprint
}
