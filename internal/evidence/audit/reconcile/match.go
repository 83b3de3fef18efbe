package reconcile

import (
	"math"

	"github.com/quorumgate/quorumgate/fsm"
)

// requestGroup accumulates the events of one request ID. Requests without an ID share the zero key, which no
// evidence record has.
type requestGroup struct {
	key fsm.Digest
	// counts and first are the number of events and the first event of each kind.
	counts [eventRejected + 1]uint64
	first  [eventRejected + 1]event
	// unmatchedPass is the first PASS in the time range. It becomes a finding if the group has no request.
	unmatchedPass    event
	hasUnmatchedPass bool
}

// matchRequests joins the access log lines with the evidence by request ID, and classifies each line.
func (r *reconciler) matchRequests() error {
	var g requestGroup
	var matchedCount uint64
	err := drainEvents(r.byID, func(e event) error {
		if e.key != g.key {
			if err := r.checkUnmatchedPass(&g); err != nil {
				return err
			}
			g = requestGroup{key: e.key}
		}
		g.counts[e.kind]++
		if g.counts[e.kind] == 1 {
			g.first[e.kind] = e
		}
		if e.kind == eventPass && !g.hasUnmatchedPass && r.isInWindow(&e) {
			g.unmatchedPass, g.hasUnmatchedPass = e, true
		}
		if e.kind < eventDispatched {
			return nil
		}
		matchedCount++
		if r.Progress != nil && matchedCount%4096 == 0 {
			r.Progress(matchedCount, r.summary.Lines)
		}
		return r.classifyRequest(&g, &e)
	})
	if err != nil {
		return err
	}
	return r.checkUnmatchedPass(&g)
}

func (r *reconciler) isInWindow(e *event) bool {
	return r.summary.FromMs <= e.timeMs && e.timeMs <= r.summary.ToMs
}

// mayHaveBeenPruned reports whether a denial of the request e would be among the pruned records.
func (r *reconciler) mayHaveBeenPruned(e *event) bool {
	marginMs := r.Margin.Milliseconds()
	return r.coverage.PrunedDenials > 0 &&
		r.coverage.PrunedFromMs-marginMs <= e.timeMs && e.timeMs <= r.coverage.PrunedToMs+marginMs
}

// findBestOutcome returns the most favorable outcome of the request ID, because a gateway may retry after an
// ERROR.
func (g *requestGroup) findBestOutcome() (best *event, decided bool) {
	for kind := range eventDispatched {
		if g.counts[kind] > 0 {
			return &g.first[kind], true
		}
	}
	return nil, false
}

func (r *reconciler) classifyRequest(g *requestGroup, e *event) error {
	s := &r.summary
	record, decided := g.findBestOutcome()
	finding := Finding{
		File:      r.Logs[e.inputIndex].Name,
		Line:      e.position,
		TimeMs:    e.timeMs,
		RequestID: e.requestIDText,
		Request:   e.description,
	}
	switch {
	case !r.isInWindow(e):
		s.OutsideWindow++
	case e.kind == eventRejected:
		r.countRejection(record)
	case !decided && e.isExempt:
		s.Exempt++
	case !decided && !g.key.IsZero() && (e.timeMs < r.coverage.CoversFromMs || e.timeMs > r.coverage.CoversToMs):
		finding.Kind = OutsideEvidence
	case !decided && !g.key.IsZero() && r.mayHaveBeenPruned(e):
		finding.Kind = NoDecision
		finding.Detail = "was dispatched with no decision, or after a FAIL: that time's denials have been pruned"
	case !decided:
		finding.Kind = NoDecision
	case record.kind == eventFail:
		finding.Kind = DispatchedAfterFail
	case record.kind == eventError:
		finding.Kind = DispatchedAfterError
	case g.counts[eventDispatched] > max(1, g.counts[eventPass]):
		// An ID may be dispatched once per charged PASS; it is charged again after its idempotency window.
		finding.Kind = DispatchedTwice
	default:
		s.Admitted++
	}
	if finding.Kind == "" {
		return nil
	}
	if decided && record.kind != eventError {
		finding.RequestIDSHA256, finding.Position = g.key.String(), new(record.position)
	}
	return r.addFinding(e, new(finding))
}

func (r *reconciler) countRejection(record *event) {
	switch s := &r.summary; {
	case record == nil:
		s.RejectedWithoutDecision++
	case record.kind == eventFail:
		s.RejectedAfterFail++
	case record.kind == eventError:
		s.RejectedAfterError++
	default:
		s.RejectedAfterPass++
	}
}

func (r *reconciler) checkUnmatchedPass(g *requestGroup) error {
	if !g.hasUnmatchedPass || g.counts[eventDispatched]+g.counts[eventRejected] > 0 {
		return nil
	}
	pass := g.unmatchedPass
	if r.Partial || pass.timeMs > r.summary.ToMs-r.InFlight.Milliseconds() {
		r.summary.UnloggedPasses++
		return nil
	}
	pass.inputIndex = math.MaxUint32 // Sort these findings after those about log lines.
	return r.addFinding(&pass, &Finding{
		Kind:            PassWithoutRequest,
		TimeMs:          pass.timeMs,
		RequestIDSHA256: g.key.String(),
		Position:        &pass.position,
	})
}
