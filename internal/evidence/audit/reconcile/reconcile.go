package reconcile

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	// DefaultMargin allows for long responses, which gateways log when they end.
	DefaultMargin = 15 * time.Minute
	// defaultSortChunkSize gives chunks of about 4 MB with typical log lines.
	defaultSortChunkSize = 1 << 15
	// findingKeyBytes is the size of a finding's sort key: the file index and the line number.
	findingKeyBytes = 12
)

// EvidenceSource verifies at least the records in [sinceMs, untilMs), and calls visit for each.
type EvidenceSource func(
	ctx context.Context, sinceMs, untilMs int64, visit func(*export.Line, string) error,
) (*audit.Report, error)

// Options configure Run.
type Options struct {
	Logs     []lines.Input
	Evidence EvidenceSource
	// MitigationLogs are the logs of an edge proxy, which list the requests that it rejected.
	MitigationLogs []lines.Input
	// SinceMs and UntilMs are the time range to compare. They default to the earliest and latest times in
	// Logs.
	SinceMs, UntilMs int64
	// Margin extends the time range in which a request's decision is searched for.
	Margin time.Duration
	// InFlight excuses a PASS this close to the end of the range, because its request may not have been logged
	// yet.
	InFlight time.Duration
	// Partial indicates that the cluster has clients whose logs are not in Logs.
	Partial bool
	// ExemptPaths are path.Match patterns for the paths that may be dispatched without a decision.
	ExemptPaths []string
	// ExemptMethods are the methods that may be dispatched without a decision, such as OPTIONS for CORS
	// preflights.
	ExemptMethods []string
	// TempDir is the directory for the external sort. It defaults to os.TempDir.
	TempDir string
	// SortChunkSize is the number of items that are sorted in memory at a time.
	SortChunkSize int
	// Progress receives the number of lines compared so far. It may be nil.
	Progress func(done, total uint64)
}

type reconciler struct {
	Options
	ctx                                 context.Context
	summary                             Summary
	coverage                            *audit.Report
	byID, byReceipt, byEdgeID, findings *sorter
	needsReceipts                       bool
	scratch                             []byte
}

// Run reconciles options.Logs with the evidence, and calls report for each finding in log line order.
func Run(ctx context.Context, options Options, report func(*Finding) error) (*Summary, error) {
	for _, pattern := range options.ExemptPaths {
		if _, err := path.Match(pattern, ""); err != nil || !strings.HasPrefix(pattern, "/") {
			return nil, fmt.Errorf("%q is not a path, or a pattern such as /static/*", pattern)
		}
		if strings.ContainsAny(pattern, "{<") || strings.Contains(pattern, "/:") {
			return nil, fmt.Errorf("exempt path %q has a placeholder; write * for each variable segment", pattern)
		}
	}
	r := &reconciler{Options: options, ctx: ctx}
	tempDirectory := cmp.Or(options.TempDir, os.TempDir())
	for _, field := range []**sorter{&r.byID, &r.byReceipt, &r.byEdgeID, &r.findings} {
		*field = startSorter(ctx, tempDirectory, cmp.Or(options.SortChunkSize, defaultSortChunkSize))
		defer (*field).close()
	}
	r.summary = Summary{FromMs: math.MaxInt64, Findings: map[string]uint64{}}
	if len(options.MitigationLogs) > 0 {
		r.summary.Mitigations = &Mitigations{}
	}
	steps := []func() error{
		r.readLogs, r.readMitigations, r.readEvidence, r.resolveReceipts, r.matchRequests, r.matchMitigations,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return &r.summary, r.findings.drain(func(item []byte) error {
		var finding Finding
		if err := json.Unmarshal(item[findingKeyBytes:], &finding); err != nil {
			return err
		}
		return report(&finding)
	})
}

func (r *reconciler) readLogs() error {
	for i, input := range r.Logs {
		err := lines.ForEach(input, maxLineBytes, func(lineNumber int, text []byte) error {
			r.summary.Lines++
			e := event{inputIndex: uint32(i), position: uint64(lineNumber), kind: eventRejected}
			entry, err := parseLine(text)
			if err != nil {
				return r.addUnreadableLine(&e, input.Name, err)
			}
			return cmp.Or(r.ctx.Err(), r.addRequest(&e, &entry))
		})
		if err != nil {
			return err
		}
	}
	s := &r.summary
	if s.Lines == 0 && (r.SinceMs == 0 || r.UntilMs == 0) {
		return errors.New("the access log is empty; give --since and --until to check that nothing passed in that time")
	}
	s.FromMs, s.ToMs = cmp.Or(r.SinceMs, s.FromMs), cmp.Or(r.UntilMs, s.ToMs)
	return nil
}

func (r *reconciler) addRequest(e *event, entry *logEntry) error {
	r.summary.FromMs, r.summary.ToMs = min(r.summary.FromMs, entry.timeMs), max(r.summary.ToMs, entry.timeMs)
	e.timeMs = entry.timeMs
	if entry.dispatched {
		// Only a dispatched request can become a finding.
		e.kind, e.isExempt, e.requestIDText = eventDispatched, r.isExempt(entry), truncateText(entry.id)
		parts := []string{truncateText(entry.method), truncateText(entry.host + entry.path), truncateText(entry.status)}
		e.description = strings.TrimSpace(strings.Join(parts, " "))
	}
	if err := r.indexByEdgeID(*e, entry); err != nil {
		return err
	}
	switch {
	case entry.id != "":
		e.key = fsm.ComputeDigest(entry.id)
	case !entry.receipt.IsZero():
		e.key, r.needsReceipts = entry.receipt, true
		return r.addEvent(r.byReceipt, e)
	}
	return r.addEvent(r.byID, e)
}

func truncateText(text string) string { return text[:min(len(text), policy.MaxIdentifierBytes)] }

// isExempt reports whether entry may be dispatched without a decision. A path that contains ".." is never
// exempt, so that /static/../v1/chat does not match /static/*/*/*.
func (r *reconciler) isExempt(entry *logEntry) bool {
	matchesMethod := func(method string) bool { return method != "" && strings.EqualFold(method, entry.method) }
	if slices.ContainsFunc(r.ExemptMethods, matchesMethod) {
		return true
	}
	decodedPath, err := url.PathUnescape(entry.path)
	return err == nil && !strings.Contains(decodedPath, "..") &&
		slices.ContainsFunc(r.ExemptPaths, func(pattern string) bool {
			matches, _ := path.Match(pattern, decodedPath)
			return matches
		})
}

func (r *reconciler) addEvent(destination *sorter, e *event) error {
	r.scratch = e.appendBinary(r.scratch[:0])
	return destination.add(r.scratch)
}

func (r *reconciler) readEvidence() (err error) {
	s := &r.summary
	if s.FromMs > s.ToMs {
		// No line was readable, or none is in the requested time range.
		s.FromMs, s.ToMs, r.coverage = 0, 0, &audit.Report{}
		return nil
	}
	sinceMs, untilMs := s.FromMs-r.Margin.Milliseconds(), s.ToMs+r.Margin.Milliseconds()+1
	r.coverage, err = r.Evidence(r.ctx, sinceMs, untilMs, func(line *export.Line, _ string) error {
		e, isRequest := newEvidenceEvent(line)
		if !isRequest || e.timeMs < sinceMs || e.timeMs >= untilMs {
			return nil
		}
		if err := r.addEvent(r.byID, &e); err != nil || !r.needsReceipts {
			return err
		}
		e.key, e.requestID = line.Record.Receipt, e.key
		return r.addEvent(r.byReceipt, &e)
	})
	switch {
	case err != nil:
		return err
	case r.coverage.Finding != nil:
		return fmt.Errorf("the evidence does not verify: %w", r.coverage.Finding)
	case audit.FiltersByIdentity(r.coverage.Filter):
		return errors.New("the export is filtered by more than time, so it cannot show that a request had no decision")
	}
	s.Caveats = r.coverage.Caveats
	return nil
}

func newEvidenceEvent(line *export.Line) (e event, isRequest bool) {
	decision := &line.Record.Decision
	e = event{key: decision.Request.ID, position: line.Record.Number, timeMs: line.Record.CalendarMs}
	switch {
	case line.Error != nil:
		e.key, e.kind = line.Error.ID, eventError
	case line.Kind != api.KindDecision:
		return e, false
	case !decision.Verdict.Allowed:
		e.kind = eventFail
	case decision.Replayed:
		e.kind = eventReplayedPass
	}
	return e, !e.key.IsZero()
}

// resolveReceipts finds the request ID of each log line that has only a receipt, and adds the line to r.byID.
func (r *reconciler) resolveReceipts() error {
	var record event
	return drainEvents(r.byReceipt, func(e event) error {
		if e.kind < eventDispatched {
			record = e
			return nil
		}
		if e.key == record.key {
			e.key = record.requestID
		}
		return r.addEvent(r.byID, &e)
	})
}

func (r *reconciler) addUnreadableLine(line *event, fileName string, parseErr error) error {
	return r.addFinding(line, &Finding{
		Kind: UnreadableLine, File: fileName, Line: line.position, Detail: "cannot be read: " + parseErr.Error(),
	})
}

// addFinding counts finding, and stores it under the file and line of subject.
func (r *reconciler) addFinding(subject *event, finding *Finding) error {
	r.summary.Findings[finding.Kind]++
	finding.Detail = cmp.Or(finding.Detail, defaultDetails[finding.Kind])
	text, err := json.Marshal(finding, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	order := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, subject.inputIndex), subject.position)
	return r.findings.add(append(order, text...))
}
