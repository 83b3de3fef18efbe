package history

import (
	"fmt"

	"github.com/quorumgate/quorumgate/api"
)

// Decision is one evaluation of a request that the cluster performed, or may have performed, at some instant within
// Span.
type Decision struct {
	Span
	Request
	// Verdict is nil, and Span.End is Never, if no attempt received the verdict.
	Verdict *api.Verdict
}

// Passed reports whether the request is known to have been admitted.
func (d Decision) Passed() bool { return d.Verdict != nil && d.Verdict.Allowed }

func (d Decision) String() string {
	request := fmt.Sprintf("%s (%s/%s, cost %d, sent at %.3fs)",
		d.ID, d.Tenant, d.Principal, d.CostUnits, d.Start.Seconds())
	v := d.Verdict
	if v == nil {
		return request + ": outcome unknown"
	}
	return fmt.Sprintf("%s: %s at %d with %d milliunits of %s left, wait %d ms, tier %s, policy %d",
		request, v.Outcome, v.DecidedAtMs, v.RemainingMilliunits, v.Limit, v.RetryAfterMs, v.Tier, v.PolicyVersion)
}

// GroupAttemptsByID groups the attempts by request id, and omits those with Altered set.
func (h *History) GroupAttemptsByID() [][]Attempt {
	var groups [][]Attempt
	index := map[string]int{}
	for _, attempt := range h.Attempts {
		if attempt.Altered {
			continue
		}
		i, seen := index[attempt.ID]
		if !seen {
			i = len(groups)
			index[attempt.ID] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], attempt)
	}
	return groups
}

// InferDecisions derives the decisions from the attempts:
//   - Each verdict that is not a replay is one decision.
//   - An id seen only in replays was decided once, between the first attempt that may have charged and
//     the first replay.
//   - An id whose attempts are all Uncharged was not decided.
func (h *History) InferDecisions() []Decision {
	var decisions []Decision
	for _, attempts := range h.GroupAttemptsByID() {
		before := len(decisions)
		inferred := Decision{Span: Span{Never, Never}, Request: attempts[0].Request}
		for _, a := range attempts {
			if a.Result == Uncharged {
				continue
			}
			inferred.Start = min(inferred.Start, a.Start)
			switch {
			case a.Result != Decided:
			case !a.Verdict.Replayed:
				decisions = append(decisions, Decision{a.Span, a.Request, &a.Verdict})
			case a.End < inferred.End:
				inferred.End, inferred.Verdict = a.End, &a.Verdict
			}
		}
		if len(decisions) == before && inferred.Start != Never {
			decisions = append(decisions, inferred)
		}
	}
	return decisions
}
