package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// maxCaveats limits the length of Report.Caveats.
const maxCaveats = 100

// VerifyOptions configure Verify. Only Key is required.
type VerifyOptions struct {
	Key ed25519.PublicKey
	// TrustedCheckpoint is an independently stored checkpoint. The export must reach its size and match its
	// root.
	TrustedCheckpoint *export.Checkpoint
	// AllowPartial accepts files from the middle of an archive.
	AllowPartial bool
	// Visit is called for each record before its page is verified. OnPage is called after each page is
	// verified.
	Visit  func(line *export.Line, text string) error
	OnPage func() error
}

// logState is the verification progress of one log.
type logState struct {
	nextPosition uint64
	sawLastPage  bool
	atMs         int64
	hasEndHash   bool
	// endHash is the tree root, or the last receipt of an error log, at nextPosition.
	endHash fsm.Digest
}

type verifier struct {
	VerifyOptions
	report Report
	// logs maps a log name to its state, which is nil if the log is announced but no page of it has been read.
	logs map[string]*logState
	// pending contains the lines since the last page trailer.
	pending        []pendingLine
	current        location
	pageCount      int
	isFollowing    bool
	missing        *Finding
	trustedReached bool
	runChecker     ledger.RunChecker
}

// Verify verifies inputs, which are the files of one export in order. It reports a verification failure in
// Report.Finding, and returns an error if the verification could not be completed.
func Verify(ctx context.Context, inputs []lines.Input, options VerifyOptions) (*Report, error) {
	v := &verifier{
		VerifyOptions: options,
		logs:          map[string]*logState{api.LogLedger: nil},
		current:       location{inputs[0].Name, 1},
	}
	v.report.Contiguous = true
	err := forEachParsedLine(ctx, inputs, v.processLine)
	if err == nil {
		err = v.checkCompleteness()
	}
	if finding, ok := errors.AsType[*Finding](err); ok {
		v.report.Finding = finding
		return &v.report, nil
	}
	v.report.Verified = err == nil
	return &v.report, err
}

func (v *verifier) processLine(line *parsedLine) error {
	v.current = line.location
	if line.Kind == api.KindTrailer {
		if line.err != nil {
			return v.findFirstInvalidLine(
				v.current.newFinding(FindingInvalidTrailer, "the page trailer cannot be read: %v", line.err),
			)
		}
		return v.verifyPage(line.Trailer)
	}
	if len(v.pending) > export.MaxPageLines {
		return v.findFirstInvalidLine(v.current.newFinding(FindingRemoved,
			"no page trailer follows the %d lines before this one", len(v.pending)))
	}
	v.pending = append(v.pending, newPendingLine(line))
	if c := line.Record.Change; c != nil && line.err == nil && c.Kind == fsm.RecordRestore {
		v.addCaveat("The cluster began as a restore of another, whose ledger has the records before %d: %.400q.",
			line.Record.Number, c.Text)
	}
	if v.Visit != nil && line.err == nil {
		return v.Visit(&line.Line, line.text)
	}
	return nil
}

// verifyPage verifies the pending lines against trailer, and adds them to the report.
func (v *verifier) verifyPage(trailer *api.PageTrailer) error {
	statement, err := export.VerifyStatement(trailer.Statement, v.Key)
	if err != nil {
		return v.findFirstInvalidLine(
			v.current.newFinding(FindingInvalidTrailer, "the page trailer's statement is invalid: %v", err),
		)
	}
	if trailer.From != statement.From || trailer.To != statement.To || trailer.Last != statement.Last ||
		!slices.Equal(trailer.Policies, statement.Policies) ||
		trailer.PrunedDenials != statement.PrunedDenials ||
		trailer.FrontierSize != statement.FrontierSize {
		return v.current.newFinding(
			FindingInvalidTrailer, "the page trailer was changed: it differs from its signed statement",
		)
	}
	v.pageCount++
	if v.pageCount == 1 {
		v.report.Origin, v.report.Filter = statement.Origin, statement.Query.Filter
		v.isFollowing = statement.Query.Follow
	}
	log := formatLogName(statement.Query.Log, statement.Node)
	if statement.Origin != v.report.Origin || statement.Query.Filter != v.report.Filter ||
		statement.Query.Follow != v.isFollowing {
		return v.pageStart().newFinding(FindingAdded, "the page that starts here is from another export")
	}
	state, err := v.checkPageSequence(log, statement)
	if err != nil {
		return err
	}
	if err := v.checkErrorLogEnds(statement); err != nil {
		return err
	}
	if err := v.compareWithIndex(log, statement); err != nil {
		return err
	}
	if log == api.LogLedger {
		if err = v.checkTree(trailer, statement, state); err == nil {
			err = v.checkPrunedRuns(statement)
		}
	} else {
		err = v.checkErrorChain(log, trailer, state)
	}
	if err != nil {
		return err
	}
	state.nextPosition, state.sawLastPage, state.atMs = statement.To, statement.Last, statement.AtMs
	v.addPageToReport(log, trailer, statement)
	v.pending = v.pending[:0]
	if v.OnPage != nil {
		return v.OnPage()
	}
	return nil
}

// checkPageSequence checks that a page continues the previous page of log, and returns the state of log.
func (v *verifier) checkPageSequence(log string, statement *export.Statement) (*logState, error) {
	state, requestedFrom := v.logs[log], statement.Query.From
	if state != nil && log != api.LogLedger && v.isFollowing && !statement.Query.Continues &&
		statement.AtMs > state.atMs {
		v.addCaveat("%s restarted its error log, which happens when a node loses its data directory.", statement.Node)
		state = nil
	}
	switch {
	case state == nil && statement.Query.Continues && !v.AllowPartial:
		return nil, v.pageStart().newFinding(FindingRemoved,
			"the export's beginning is missing: the pages of %s before position %d were removed",
			describeLog(log), requestedFrom)
	case state == nil:
		state = &logState{}
		v.logs[log] = state
	case requestedFrom > state.nextPosition:
		return nil, v.pageStart().newPageRemovedFinding(log, state.nextPosition, requestedFrom)
	case requestedFrom < state.nextPosition || !statement.Query.Continues || state.sawLastPage && !v.isFollowing:
		return nil, v.pageStart().newRecordFinding(log, requestedFrom, FindingAdded, "is duplicated, with its page")
	}
	if statement.From > requestedFrom {
		state.hasEndHash = false
		v.reportSkippedRange(log, statement)
	}
	if log == api.LogLedger && state.atMs == 0 && requestedFrom > 0 {
		v.addCaveat("It starts at position %d, and does not cover the earlier records.", statement.From)
		if len(v.pending) > 0 {
			v.report.CoversFromMs = max(v.report.CoversFromMs, v.findFirstRecordTime())
		}
	}
	return state, nil
}

// checkErrorLogEnds detects error log pages that were removed from the middle of an archive. The error log
// itself reveals that only if it has a later page.
func (v *verifier) checkErrorLogEnds(statement *export.Statement) error {
	for _, node := range slices.Sorted(maps.Keys(statement.Query.ErrorLogEnds)) {
		log, end := formatLogName(api.LogErrors, node), statement.Query.ErrorLogEnds[node]
		switch state := v.logs[log]; {
		case state == nil && !v.AllowPartial:
			return v.pageStart().
				newFinding(FindingRemoved, "the pages of %s before this one were removed", describeLog(log))
		case state != nil && state.nextPosition < end:
			return v.pageStart().newPageRemovedFinding(log, state.nextPosition, end)
		}
	}
	return nil
}

// reportSkippedRange reports the records between the requested and the actual start of a page.
func (v *verifier) reportSkippedRange(log string, statement *export.Statement) {
	switch {
	case log != api.LogLedger:
		v.addCaveat("%s no longer stored its ERROR responses %d to %d.",
			statement.Node, statement.Query.From, statement.From-1)
	case !statement.Query.Continues:
		v.report.CoversFromMs = statement.OldestAtMs
		if statement.Query.Filter.SinceMs < statement.OldestAtMs {
			v.addCaveat("The records before position %d (%s) had been pruned, or are from before a restore.",
				statement.From, FormatTime(statement.OldestAtMs))
		}
	case v.missing == nil:
		v.missing = v.pageStart().newRecordFinding(log, statement.Query.From, FindingMissing,
			"and those after it up to %d are missing: no node stored them when they were exported", statement.From-1)
	}
}

func (v *verifier) addPageToReport(log string, trailer *api.PageTrailer, statement *export.Statement) {
	report := &v.report
	for i := range v.pending {
		line := &v.pending[i]
		switch line.kind {
		case api.KindPolicy:
			continue
		case api.KindError:
			report.DroppedErrors += line.dropped
			if line.dropped == 0 {
				report.Errors++
			}
			continue
		case api.KindDecision:
			report.Decisions++
		case api.KindSettlement:
			report.Settlements++
		case api.KindChange:
			report.Changes++
		}
		if report.Positions.To == 0 {
			report.Positions = api.Range{From: line.Position, To: line.Position}
		}
		report.Contiguous = report.Contiguous && line.Position == report.Positions.To
		report.Positions.To = line.Position + 1
	}
	if log != api.LogLedger {
		return
	}
	if statement.PrunedDenials > 0 {
		report.PrunedDenials += statement.PrunedDenials
		report.PrunedFromMs = min(cmp.Or(report.PrunedFromMs, statement.PrunedFromMs), statement.PrunedFromMs)
		report.PrunedToMs = max(report.PrunedToMs, statement.PrunedToMs)
	}
	report.Checkpoint = cmp.Or(trailer.Checkpoint, report.Checkpoint)
	report.CoversToMs = statement.AtMs
	if !statement.Last && len(v.pending) > 0 {
		report.CoversToMs = v.pending[len(v.pending)-1].timeMs
	}
	for _, node := range statement.Query.ErrorLogs {
		// Announce the log, so that checkCompleteness notices if none of its pages follow.
		if name := formatLogName(api.LogErrors, node); v.logs[name] == nil {
			v.logs[name] = nil
		}
	}
	for _, node := range statement.Query.MissingErrorLogs {
		v.addCaveat("%s was unreachable, so its ERROR responses may be missing.", node)
	}
}

// checkCompleteness runs the checks that apply at the end of the input.
func (v *verifier) checkCompleteness() error {
	if len(v.pending) > 0 {
		first := &v.pending[0]
		return v.findFirstInvalidLine(first.newRecordFinding(first.log, first.Position, FindingTruncated,
			"and the lines after it have no page trailer: the export is truncated, or they were added"))
	}
	if v.pageCount == 0 {
		return v.current.newFinding(FindingTruncated, "there is no page: the export is empty")
	}
	// Check the ledger first, because its pages come first. Its name sorts last.
	for _, log := range slices.Backward(slices.Sorted(maps.Keys(v.logs))) {
		switch state := v.logs[log]; {
		case v.AllowPartial:
		case state == nil && v.isFollowing && log != api.LogLedger:
			v.addCaveat("It does not contain %s: the archive had not reached them by its last ledger page.",
				describeLog(log))
		case state == nil:
			return v.current.newFinding(FindingTruncated, "the export is truncated: it does not contain %s",
				describeLog(log))
		case !state.sawLastPage && !v.isFollowing:
			return v.current.newRecordFinding(
				log, state.nextPosition, FindingTruncated, "should follow: the export is truncated",
			)
		}
	}
	if err := v.checkTrustedWasReached(); err != nil {
		return err
	}
	if v.missing != nil {
		return v.missing
	}
	v.addFinalCaveats()
	return nil
}

func (v *verifier) addFinalCaveats() {
	report := &v.report
	report.CoversFromMs = max(report.CoversFromMs, report.Filter.SinceMs)
	if report.Filter.UntilMs != 0 {
		report.CoversToMs = min(report.CoversToMs, report.Filter.UntilMs)
	}
	if report.Filter != (api.EvidenceFilter{}) {
		v.addCaveat(
			"It is filtered. Each ledger record in it is proved to be in the tree. Only the node's signature " +
				"attests that no other record matches the filter; an unfiltered export can prove that.",
		)
	}
	if state := v.logs[api.LogLedger]; (v.isFollowing || state == nil || !state.sawLastPage) &&
		v.TrustedCheckpoint == nil {
		v.addCaveat(
			"It has no fixed end, so pages removed from its end would not be detected. It reaches to %s; "+
				"a later checkpoint can prove that it is not truncated.",
			FormatTime(report.CoversToMs),
		)
	}
	report.UnconfirmedPrunedDenials = report.PrunedDenials - v.runChecker.ConfirmedCount
	if report.UnconfirmedPrunedDenials > 0 {
		v.addCaveat("%s For %d of them, no later PASS or settlement confirms that they were denials or repeats: "+
			"only the node's signature attests that.", report.DescribePruned(), report.UnconfirmedPrunedDenials)
	} else if report.PrunedDenials > 0 {
		v.addCaveat("%s The remaining records prove that no PASS, settlement or change was among them.",
			report.DescribePruned())
	}
	if report.DroppedErrors > 0 {
		v.addCaveat("%d ERROR responses exceeded the error log's capacity, and were only counted.",
			report.DroppedErrors)
	}
}

func (v *verifier) addCaveat(format string, args ...any) {
	caveat := fmt.Sprintf(format, args...)
	if len(v.report.Caveats) < maxCaveats && !slices.Contains(v.report.Caveats, caveat) {
		v.report.Caveats = append(v.report.Caveats, caveat)
	}
}

// findFirstRecordTime returns the time of the first pending line that is not a copy of an earlier policy.
func (v *verifier) findFirstRecordTime() int64 {
	index := slices.IndexFunc(v.pending, func(line pendingLine) bool { return line.kind != api.KindPolicy })
	return v.pending[max(0, index)].timeMs
}
