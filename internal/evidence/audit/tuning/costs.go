package tuning

import (
	"reflect"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// repricer adjusts recorded costs for the routes whose cost differs in the candidate policy. It can only
// adjust fixed costs, because a record does not contain the request body.
type repricer struct {
	changed map[string]priceChange
	// repricedCounts and unchangedCounts count, by route, the requests on a changed route whose cost was and
	// was not adjusted.
	repricedCounts, unchangedCounts map[string]uint64
}

// priceChange is zero unless both costs are fixed.
type priceChange struct{ fromUnits, toUnits int64 }

func (p *repricer) setRecordedPolicy(recorded, candidate *policy.Policy) {
	p.changed = map[string]priceChange{}
	for i := range recorded.Routes {
		old := &recorded.Routes[i]
		switch updated := candidate.Route(old.Name); {
		case updated == nil, old.CostUnits == updated.CostUnits && reflect.DeepEqual(old.CostRule, updated.CostRule):
		case old.CostRule == nil && updated.CostRule == nil:
			p.changed[old.Name] = priceChange{old.CostUnits, updated.CostUnits}
		default:
			p.changed[old.Name] = priceChange{}
		}
	}
}

func (p *repricer) repriceRequest(request *fsm.Request) {
	switch change, changed := p.changed[request.Route]; {
	case !changed:
	case request.CostUnits == change.fromUnits:
		request.CostUnits = change.toUnits
		p.repricedCounts[request.Route]++
	default:
		p.unchangedCounts[request.Route]++
	}
}

// listUnsimulatedChanges returns the paths of the policy differences that affect a request before it is
// recorded: its route, identity and signals.
func listUnsimulatedChanges(recorded, candidate *policy.Policy) (paths []string) {
	for _, change := range policy.Compare(recorded, candidate) {
		section, _, _ := strings.Cut(strings.ReplaceAll(change.Path, ".", "["), "[")
		switch section {
		case "routes":
			if !strings.Contains(change.Path, "].cost") {
				paths = append(paths, change.Path)
			}
		case "unmatched", "gateways", "identity", "exempt_preflights":
			paths = append(paths, change.Path)
		}
	}
	return paths
}
