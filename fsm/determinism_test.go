package fsm_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

var (
	tenants     = rapid.SampledFrom([]string{"a", "b"})
	principals  = rapid.SampledFrom([]string{"", "u", "v"})
	importSteps = rapid.SampledFrom(
		[]fsm.ChangeKind{
			fsm.StageImport,
			fsm.BeginImport,
			fsm.StageImport,
			fsm.CommitImport,
			fsm.BeginImport,
			fsm.StageImport,
			fsm.CommitImport,
			fsm.AbortImport,
		},
	)
	tierNames = []string{"free", "pro"}
)

type timedCommand struct {
	atMs, offsetMs int64
	proposal       fsm.Proposal
}

func drawCommands(t *rapid.T, r *replica) (commands []timedCommand) {
	capacities := fmt.Sprintf(
		"idempotency_window: 1s\nreservation_window: 2s\n"+
			"tables: {requests: %d, buckets: %d, log_entries: %[2]d, "+
			"reservations: %[2]d, rule_counters: %[2]d}\n",
		rapid.SampledFrom([]int{12, 5000}).Draw(t, "requests"),
		rapid.SampledFrom([]int{5, 5000}).Draw(t, "buckets"),
	)
	atMs, offsetMs := r.nowMs, int64(0)
	var reserved []fsm.Request
	for i := range 120 {
		atMs += rapid.SampledFrom([]int64{0, 0, 0, 0, 5, 30, 600}).Draw(t, "gap")
		var p fsm.Proposal
		switch action := rapid.IntRange(0, 47).Draw(t, "action"); {
		case i == 0 || action == 39:
			limits := drawLimits(t)
			p = proposeChange(r.newPolicyChange(capacities + limits.formatPolicy() + drawRules(t)))
		case action >= 40:
			p = proposeChange(drawRuleChange(t))
		case action == 38:
			p, offsetMs = newProposal(), rapid.Int64Range(-3000, 3000).Draw(t, "offset")
		case action == 37:
			p = proposeChange(newRemovalChange(tenants.Draw(t, "tenant"), principals.Draw(t, "principal")))
		case action == 36:
			p = proposeChange(fsm.Change{Kind: fsm.ListEntitlements})
		case action >= 29:
			row := fsm.Entitlement{
				TenantID:    tenants.Draw(t, "tenant"),
				PrincipalID: principals.Draw(t, "principal"),
				Tier:        tierNames[action%2],
			}
			p = proposeChange(newImportChange(importSteps.Draw(t, "step"), fmt.Sprint(i/40), row))
		case action == 28:
			p = newProposal()
			for j := range 400 {
				p.AddRequest(new(newRequest(fmt.Sprint(j), "u", fmt.Sprint(i), 1)))
			}
		case action >= 23:
			p = proposeChange(
				newEntitlementChange(tenants.Draw(t, "tenant"), principals.Draw(t, "principal"), tierNames[action%2]),
			)
		default:
			id := fmt.Sprint(rapid.IntRange(0, 8).Draw(t, "id"))
			request := newRequest(tenants.Draw(t, "tenant"), principals.Draw(t, "principal"), id,
				rapid.Int64Range(4, 6).Draw(t, "cost"))
			request = withRuleMatches(
				request,
				principals.Draw(t, "key"),
				ruleNames[rapid.IntRange(0, len(ruleNames)).Draw(t, "matches"):]...)
			if request.Kind = fsm.RequestKind(action % 4); request.Kind == fsm.Reserve {
				reserved = append(reserved, request)
			} else if request.Kind == fsm.Settle && len(reserved) > 0 {
				request = withKindAndCost(reserved[len(reserved)-1-action%min(3, len(reserved))], fsm.Settle,
					request.CostUnits%3*4)
			}
			p = proposeRequests(request)
		}
		commands = append(commands, timedCommand{atMs, offsetMs, p})
	}
	return commands
}

func TestResultsAreIndependentOfBatchingAndRestarts(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		reference, restarted := newReplica(t), newReplica(t)
		commands := drawCommands(t, reference)
		var expected, actual []fsm.Result
		for _, c := range commands {
			reference.nowMs, reference.offsetMs = c.atMs, c.offsetMs
			expected = append(expected, reference.apply(c.proposal)...)
		}

		// A snapshot is saved only at the restart, long after it was taken, and
		// the entries since are then applied again.
		snapshot, laterEntries := restarted.state.Snapshot(), [][]byte(nil)
		for len(commands) > 0 {
			var proposals []fsm.Proposal
			restarted.nowMs, restarted.offsetMs = commands[0].atMs, commands[0].offsetMs
			for len(commands) > 0 && commands[0].atMs == restarted.nowMs && commands[0].offsetMs == restarted.offsetMs {
				proposals, commands = append(proposals, commands[0].proposal), commands[1:]
				if rapid.Bool().Draw(t, "split") {
					break
				}
			}
			actual = append(actual, restarted.apply(proposals...)...)
			laterEntries = append(laterEntries, restarted.encodeEntry(proposals...))
			switch rapid.IntRange(0, 15).Draw(t, "fault") {
			case 14:
				snapshot, laterEntries = restarted.state.Snapshot(), nil
			case 15:
				restarted.state = restoreSnapshot(t, snapshot)
				for _, entry := range laterEntries {
					if _, err := restarted.state.Apply(entry, nil, func(*fsm.Record) {}); err != nil {
						t.Fatalf("replaying: %v", err)
					}
				}
			}
		}
		reader := binenc.NewReader(fsm.AppendResults(nil, actual))
		if forwarded := fsm.ReadResults(&reader, len(actual)); !slices.EqualFunc(forwarded, expected, areResultsEqual) {
			t.Fatalf("the results differ")
		}
		if reference.state.Snapshot().Digest() != restarted.state.Snapshot().Digest() {
			t.Fatalf("the states differ: %+v and %+v", reference.state.Summary(), restarted.state.Summary())
		}
	})
}
