package nemesis

import (
	"fmt"
	"testing"
	"time"
)

func TestPlanIsDeterminedBySeed(t *testing.T) {
	plan := func(seed uint64) string { return fmt.Sprint(GeneratePlan(seed, 10*time.Second, Kinds)) }
	if first := plan(5); first != plan(5) || first == plan(5+uint64(len(Kinds))) {
		t.Errorf("seed 5 gave %s and then %s", first, plan(5))
	}
}

func TestConsecutiveSeedsCoverEveryKindWithValidPlans(t *testing.T) {
	firstKinds := map[string]bool{}
	for seed := range uint64(len(Kinds)) {
		plan := GeneratePlan(seed+100, time.Minute, Kinds)
		firstKinds[plan[0].Faults[0].Name] = true
		for _, e := range plan {
			if len(e.Faults) > 1 &&
				(e.Faults[0].isExclusive || !e.Faults[1].canBeSecondary || e.Faults[0].Name == e.Faults[1].Name) {
				t.Errorf("seed %d plans %v", seed+100, e)
			}
		}
	}
	if len(firstKinds) != len(Kinds) {
		t.Errorf("only %v started a run", firstKinds)
	}
}
