package tuning

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

const basicPolicy = `version: 1
tiers:
  - {name: free, limits: [{name: base, capacity: 50, refill: 50/1m}]}
  - {name: pro, limits: [{name: base, capacity: 500, refill: 500/1m}]}
routes: [{name: chat, cost: 5}]
`

func requireNote(t *testing.T, notes Notes, substring string) {
	t.Helper()
	if !strings.Contains(strings.Join(notes, "\n"), substring) {
		t.Errorf("no note has %q: %q", substring, notes)
	}
}

func TestSimulatingRecordedPolicyReproducesEveryVerdict(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(10) {
		c := generateHistory(t, seed)
		for _, r := range c.records {
			if decision := r.Decision; r.Change != nil {
				seen[fmt.Sprint(r.Change.Kind)] = true
			} else if decision.Settlement.RefundedMilli > 0 {
				seen["refund"] = true
			} else if !decision.Verdict.Allowed {
				seen[decision.Verdict.Label.Limit] = true
			}
		}
		actual := c.simulatePolicy(allFeaturesPolicy, 0, Period{})
		if actual.Identical != actual.Decisions || len(actual.Callers)+len(actual.NotReplayed) > 0 ||
			actual.WouldDeny["trial"] == 0 {
			t.Errorf("seed %d: %+v", seed, actual)
		}
	}
	for _, expected := range strings.Fields(fmt.Sprintln("refund base pace quota wave named gpu brief",
		fsm.CommitImport, fsm.AbortImport, fsm.RemoveEntitlement, fsm.RenewRestriction,
		fsm.LiftRestriction, fsm.EndRestriction, fsm.ReportBackend)) {
		if !seen[expected] {
			t.Errorf("no history has %s", expected)
		}
	}
}

func TestNewRuleIsReplayedUnlessItNeedsSignals(t *testing.T) {
	c := generateHistory(t, 1)
	actual := c.simulatePolicy(strings.Replace(allFeaturesPolicy, "name: named", "name: renamed", 1), 0, Period{})
	if len(actual.Callers)+len(actual.NotReplayed) > 0 {
		t.Errorf("renamed rule that needs no signals: %+v", actual)
	}
	tighterPolicy := strings.Replace(allFeaturesPolicy, "capacity: 8, refill: 15/s", "capacity: 2, refill: 2/s", 1)
	actual = c.simulatePolicy(tighterPolicy, 0, Period{})
	if actual.DeniedBy["wave"] == 0 || len(actual.NotReplayed) > 0 {
		t.Errorf("a tighter limit on the same signals: %+v", actual)
	}
	actual = c.simulatePolicy(strings.Replace(allFeaturesPolicy, "asns: [1]", "asns: [3]", 1), 0, Period{})
	if unreplayable := slices.Collect(maps.Keys(actual.NotReplayed)); !slices.Equal(unreplayable, []string{"wave"}) ||
		actual.DeniedBy["wave"] > 0 {
		t.Errorf("other signals: %+v", actual)
	}
}

func TestChangedVerdictsAreCountedAndNamed(t *testing.T) {
	c := newCluster(t, basicPolicy)
	c.setEntitlement("acme", "bob", "pro")
	c.sendBurst(fsm.Reserve, "ann", 14, 5)
	c.sendBurst(fsm.Consume, "bob", 30, 5)
	c.sendBurst(fsm.Consume, "cy", 1, 5)
	actual := c.simulatePolicy(
		strings.NewReplacer("capacity: 500", "capacity: 100", "capacity: 50,", "capacity: 60,").Replace(basicPolicy), 0,
		Period{},
	)
	actual.NewNameResolver().AddCandidates("bob", "acme", "someone")
	if actual.Counts != (Counts{DeniedBefore: 4, NewlyDenied: 10, NewlyAdmitted: 2}) || len(actual.Callers) != 2 {
		t.Fatalf("%+v", actual)
	}
	if bob, ann := actual.Callers[0], actual.Callers[1]; bob.PrincipalID != "bob" || bob.Cause != "base" ||
		ann.PrincipalID != "" ||
		ann.TenantID != "acme" ||
		ann.NewlyAdmitted != 2 {
		t.Errorf("%+v and %+v", bob, ann)
	}
	requireNote(t, actual.Notes, "stay charged at their estimates (2)")

	actual = c.simulatePolicy(strings.Replace(basicPolicy, "cost: 5", "cost: 60", 1), 0, Period{})
	if expected := map[string]uint64{
		"base":                            22,
		"base (422: the cost never fits)": 11,
	}; !maps.Equal(actual.DeniedBy, expected) {
		t.Errorf("with a higher route cost: %v", actual.DeniedBy)
	}
	requireNote(t, actual.Notes, "were charged the new one (45)")
	actual = c.simulatePolicy(
		strings.NewReplacer("cost: 5", "cost: {api: openai_chat, default: 5}, match: {path: /x}", "pro", "gold").
			Replace(basicPolicy),
		0,
		Period{},
	)
	for _, substring := range []string{
		"kept their recorded costs (45)", "not simulated: routes[chat].match", `no tier "pro"`,
	} {
		requireNote(t, actual.Notes, substring)
	}
}

func TestLateStartReplaysEarlierRecordsOrAddsNote(t *testing.T) {
	c := newCluster(t, basicPolicy)
	c.setEntitlement("acme", "bob", "pro")
	c.sendBurst(fsm.Consume, "ann", 10, 5)
	cut := len(c.records)
	c.timestamp.ClusterMs++
	c.sendBurst(fsm.Consume, "bob", 20, 5)
	c.sendBurst(fsm.Consume, "ann", 12, 5)
	c.sendBurst(fsm.Consume, "bob", 20, 5)
	actual := c.simulatePolicy(basicPolicy, 0, Period{SinceMs: startMs + 1})
	if actual.Decisions != 52 || actual.Identical != 52 || len(actual.Notes) > 0 {
		t.Errorf("with the earlier records: %+v", actual)
	}
	actual = c.simulatePolicy(basicPolicy, cut, Period{})
	if actual.NewlyAdmitted != 10 || actual.NewlyDenied != 0 {
		t.Errorf("without them: %+v", actual)
	}
	requireNote(t, actual.Notes, "Every limit starts full")
	requireNote(t, actual.Notes, "inferred")

	simulator, err := NewSimulator([]byte(basicPolicy), Period{UntilMs: startMs})
	requireNoError(t, err)
	c.feedRecords(0, simulator.AddRecord)
	if _, err := simulator.Finish(); !errors.Is(err, ErrNoDecisions) {
		t.Errorf("before any decision: %v", err)
	}
}
