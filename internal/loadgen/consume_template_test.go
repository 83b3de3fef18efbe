package loadgen

import (
	"sync"
	"testing"
)

func TestInOrderRunReachesEveryPrincipalOnce(t *testing.T) {
	template, err := NewConsumeTemplate(ConsumeOptions{Tenant: "acme", Principals: 1000, InOrder: true})
	if err != nil {
		t.Fatal(err)
	}
	var seen sync.Map
	target := FuncTarget(func(id DecisionID) (bool, error) {
		_, again := seen.LoadOrStore(template.BuildRequest(id).PrincipalID, true)
		return !again, nil
	})
	for _, first := range []uint64{0, 500} {
		result, err := Run(t.Context(), Options{Target: target, Workers: 7, Calls: 500, FirstDecisionNumber: first})
		if err != nil || result.Counts != (Counts{Pass: 500}) {
			t.Errorf("from %d: %+v (%v)", first, result, err)
		}
	}
}

func TestEveryTenthRequestIsAReplay(t *testing.T) {
	template, err := NewConsumeTemplate(ConsumeOptions{Tenant: "acme", Principals: 1000, Replays: true})
	if err != nil {
		t.Fatal(err)
	}
	sent, replays := map[string]bool{}, 0
	for n := range uint64(11_000) {
		text := string(template.appendDecision(nil, DecisionID{"run", n}))
		if sent[text] && n >= 1000 {
			replays++
		}
		sent[text] = true
	}
	if replays != 1000 {
		t.Errorf("%d of 10,000 requests are replays", replays)
	}
}
