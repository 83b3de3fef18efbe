package check

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/model"
)

// searchTimeout bounds the linearizability search for one tenant.
const searchTimeout = 20 * time.Second

// Linearizable searches for a total order of each tenant's decisions and changes that respects real time and in which
// model.Tenant allows every observed verdict.
var Linearizable = Checker{
	Name: "linearizable",
	Claim: "Every verdict, balance and retry time matches a single sequential limiter, " +
		"in an order that respects real time.",
	Check: func(h *history.History, f *Findings) {
		byTenant := map[string][]history.Decision{}
		decisions := h.ListTierDecisions()
		for _, d := range decisions {
			byTenant[d.Tenant] = append(byTenant[d.Tenant], d)
		}
		for _, tenant := range slices.Sorted(maps.Keys(byTenant)) {
			checkTenantLinearizable(h, tenant, byTenant[tenant], f)
		}
		f.SetExaminedCount(len(decisions), "decisions")
		f.Summary += fmt.Sprintf(" and %d changes", len(h.Changes))
	},
}

// step is one operation of the search: a decision or a configuration change.
type step struct {
	history.Span
	decision *history.Decision
	change   *history.Change
	// atMs is the step's cluster timestamp, or 0 if it is unknown.
	atMs int64
	// earlierCount is the number of steps with a lower timestamp.
	earlierCount int
}

func (s *step) String() string {
	switch {
	case s.decision != nil:
		return s.decision.String()
	case s.change.Policy != nil:
		return fmt.Sprintf("policy %d at %d", s.change.Policy.Version, s.atMs)
	}
	return fmt.Sprintf("entitlement %v at %d", *s.change.Entitlement, s.atMs)
}

type searchState struct {
	tenant           model.Tenant
	timestampedCount int
}

func (s searchState) applyStep(next *step) (searchState, bool) {
	// Cluster time is monotonic, so an order that skips a step with an earlier timestamp cannot be valid. Pruning it
	// here keeps the search nearly linear.
	if s.timestampedCount < next.earlierCount {
		return s, false
	}
	if next.atMs != 0 {
		s.timestampedCount++
	}
	var ok bool
	if next.decision != nil {
		s.tenant, ok = s.tenant.ApplyDecision(*next.decision)
	} else {
		s.tenant, ok = s.tenant.ApplyChange(*next.change)
	}
	return s, ok
}

func checkTenantLinearizable(h *history.History, tenant string, decisions []history.Decision, f *Findings) {
	principals := map[string]bool{}
	for _, d := range decisions {
		principals[d.Principal] = true
	}
	initial := searchState{tenant: model.NewTenant(&h.Policy, slices.Sorted(maps.Keys(principals)))}
	steps := buildSteps(h, tenant, decisions)
	operations := make([]porcupine.Operation, len(steps))
	for i, s := range steps {
		operations[i] = porcupine.Operation{Input: s, Call: int64(s.Start), Return: int64(s.End)}
	}
	result, info := porcupine.CheckOperationsVerbose(porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := state.(searchState).applyStep(input.(*step))
			return ok, next
		},
		Equal: func(a, b any) bool { return a.(searchState).tenant.Equal(b.(searchState).tenant) },
	}, operations, searchTimeout)
	switch result {
	case porcupine.Illegal:
		f.ReportViolation("%s: %s", tenant, describeFailure(initial, steps, info))
	case porcupine.Unknown:
		f.ReportInconclusive("%s: no order found in %v: %s",
			tenant, searchTimeout, describeFailure(initial, steps, info))
	}
}

func buildSteps(h *history.History, tenant string, decisions []history.Decision) []*step {
	var steps []*step
	for _, d := range decisions {
		s := &step{Span: d.Span, decision: &d}
		if d.Verdict != nil {
			s.atMs = d.Verdict.DecidedAtMs
		}
		steps = append(steps, s)
	}
	for _, c := range h.Changes {
		if c.Policy != nil || c.Entitlement.Tenant == tenant {
			steps = append(steps, &step{Span: c.Span, change: &c, atMs: c.AtMs})
		}
	}
	var timestamps []int64
	for _, s := range steps {
		if s.atMs != 0 {
			timestamps = append(timestamps, s.atMs)
		}
	}
	slices.Sort(timestamps)
	for _, s := range steps {
		s.earlierCount, _ = slices.BinarySearch(timestamps, s.atMs)
	}
	return steps
}

// describeFailure describes the step at which the longest partial linearization stops, and the model's state there.
func describeFailure(state searchState, steps []*step, info porcupine.LinearizationInfo) string {
	var longest []porcupine.Operation
	for _, order := range info.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	isLinearized := map[*step]bool{}
	for _, operation := range longest {
		s := operation.Input.(*step)
		isLinearized[s] = true
		if s.End != history.Never {
			state, _ = state.applyStep(s)
		}
	}
	var rejectedStep *step
	for _, s := range steps {
		if !isLinearized[s] && s.atMs != 0 && (rejectedStep == nil || s.atMs < rejectedStep.atMs) {
			rejectedStep = s
		}
	}
	return fmt.Sprintf("after %d of %d steps, the model rejects %v. Model state: %v",
		len(longest), len(steps), rejectedStep, state.tenant)
}
