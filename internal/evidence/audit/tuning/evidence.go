package tuning

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// maxNotes limits the length of Notes.
const maxNotes = 100

// ErrNoDecisions is returned if the evidence contains no decision in the period.
var ErrNoDecisions = errors.New("the evidence has no decision in that time")

// Period is the calendar time range [SinceMs, UntilMs). A zero bound means no limit.
type Period struct{ SinceMs, UntilMs int64 }

func (p Period) endsBefore(r *fsm.Record) bool { return p.UntilMs != 0 && r.CalendarMs >= p.UntilMs }

func (p Period) contains(r *fsm.Record) bool { return r.CalendarMs >= p.SinceMs && !p.endsBefore(r) }

// DecisionRange is the number and time range of the decisions in a report, excluding repeats.
type DecisionRange struct {
	Decisions uint64 `json:"decisions"`
	FromMs    int64  `json:"from_ms"`
	ToMs      int64  `json:"to_ms"`
}

func (d *DecisionRange) addRecord(r *fsm.Record) {
	d.Decisions++
	if d.Decisions == 1 {
		d.FromMs = r.CalendarMs
	}
	d.ToMs = r.CalendarMs
}

// Notes are the caveats of a report.
type Notes []string

// Add appends a formatted note unless it is a duplicate.
func (n *Notes) Add(format string, args ...any) {
	switch note := fmt.Sprintf(format, args...); {
	case len(*n) == maxNotes:
		*n = append(*n, "Further notes are omitted.")
	case len(*n) < maxNotes && !slices.Contains(*n, note):
		*n = append(*n, note)
	}
}

// recordedPolicy is the latest policy read from the evidence.
type recordedPolicy struct {
	*policy.Policy
	text     []byte
	position uint64
}

// applyRecord updates p if r sets a later policy, and reports whether it did. It does not verify the policy's
// signature, because the ledger's signature covers the record.
func (p *recordedPolicy) applyRecord(r *fsm.Record) (changed bool, err error) {
	if r.Change == nil || r.Change.Kind != fsm.SetPolicy || p.Policy != nil && r.Number <= p.position {
		return false, nil
	}
	p.position = r.Number
	if p.text, err = policy.ExtractUnverifiedText([]byte(r.Change.Text)); err == nil {
		p.Policy, err = policy.Parse(p.text)
	}
	if err != nil {
		return false, fmt.Errorf("the policy in record %d: %w", r.Number, err)
	}
	return true, nil
}

// checkVersion returns an error unless the decision r was made under p.
func (p *recordedPolicy) checkVersion(r *fsm.Record) error {
	if version := r.Decision.Verdict.Label.Policy.Version; p.Policy == nil || p.Version != version {
		return fmt.Errorf(
			"record %d was decided under policy version %d, which is not in this evidence; "+
				"include the archive's earlier files",
			r.Number,
			version,
		)
	}
	return nil
}
