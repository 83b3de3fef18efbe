package admission

import (
	"iter"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

// Outcome is a verdict or an error. If both are nil, the request is exempt: it
// proceeds and is not charged.
type Outcome struct {
	// Result has the status Passed or Denied.
	Result *fsm.Result
	Err    *Error

	ruleMatches fsm.RuleMatches
}

// HasRuleMatches reports whether the request was evaluated against rules. If not,
// RuleOutcomes is empty and IsDegraded is false.
func (o *Outcome) HasRuleMatches() bool { return o.ruleMatches != "" }

// RuleOutcomes yields the name and outcome of each matching rule. It is empty for a replay.
func (o *Outcome) RuleOutcomes() iter.Seq2[string, fsm.RuleOutcome] {
	var outcomes fsm.RuleOutcomes
	if o.Result != nil {
		outcomes = o.Result.RuleOutcomes()
	}
	return outcomes.ByRule(o.ruleMatches)
}

// IsDegraded reports whether the request was decided without a signal that a rule requires.
func (o *Outcome) IsDegraded() bool { return o.Result != nil && o.ruleMatches.IsDegraded() }

func (o *Outcome) isUnavailable() bool { return o.Err != nil && o.Err.Code.IsUnavailable() }

// unpack converts a nil Err to a nil error.
func (o *Outcome) unpack() (*fsm.Result, error) {
	if o.Err != nil {
		return nil, o.Err
	}
	return o.Result, nil
}

// Decision is a Request and its Outcome.
type Decision struct {
	Request Request
	Outcome

	// pendingErr becomes Err if the View that caused it is confirmed to be the latest.
	pendingErr   *Error
	counterSlots counterSlots
	// proposedCostUnits is the cost in the command, which the node may have estimated.
	proposedCostUnits int64
	// hasGeneratedID is true if this node generated the request id, so it cannot be a retry.
	hasGeneratedID bool
}

// setOutcome converts the state machine's result. wasResent is true if another
// copy of the command may still be committed.
func (d *Decision) setOutcome(result *fsm.Result, wasResent bool) {
	switch result.Status {
	case fsm.Passed, fsm.Denied:
		d.Result = result
	case fsm.IDReused:
		d.Err = NewError(CodeIDReused,
			"request_id was used within the idempotency window for a request with other contents")
	case fsm.CostExceedsCapacity:
		label := result.Label
		d.Err = NewError(CodeCostExceedsCapacity,
			"cost_units can never fit: limit %q has a capacity of %d for tier %q, and the cost is %d",
			label.Limit, label.CapacityUnits, label.Tier, d.proposedCostUnits)
		d.Err.CostUnits, d.Err.CapacityUnits = d.proposedCostUnits, label.CapacityUnits
	case fsm.Unpriced:
		d.Err = d.pendingErr
	case fsm.NoPolicy:
		d.Err = NewUnavailableError(CodeNoPolicy, wasResent, "%s", ErrNoPolicy.Message)
	case fsm.TableFull:
		d.Err = NewUnavailableError(CodeTableFull, wasResent,
			"this caller's share of the policy's tables.%s is used up", result.Reason)
	}
	if d.Result == nil && d.Err == nil {
		d.Err = NewUnavailableError(CodeNotReady, wasResent,
			"the cluster could not decode this node's command (status %d)", result.Status)
	}
}

// RecordError records the outcome of a request that failed in a front end. Unknown
// fields of request are empty.
func (c *Controller) RecordError(request Request, err *Error) {
	c.recordOutcomes([]Decision{{Request: request, Outcome: Outcome{Err: err}}}, 0)
}

// recordOutcomes passes decisions to the error log and the observer. It is called
// exactly once for each decision, when its outcome is final.
func (c *Controller) recordOutcomes(decisions []Decision, duration time.Duration) {
	c.logUnavailableErrors(decisions)
	if c.options.ObserveDecisions != nil {
		c.options.ObserveDecisions(decisions, duration)
	}
}
