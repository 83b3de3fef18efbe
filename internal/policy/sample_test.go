package policy

import (
	"testing"
)

func TestSampleAllowsThreeRequestsThenOnePer20Minutes(t *testing.T) {
	p, err := Parse([]byte(Sample))
	if err != nil {
		t.Fatal(err)
	}
	base, cost := p.Tiers[0].Limits[0], p.Route("chat").CostUnits
	if passes := base.CapacityUnits / cost; passes != 3 {
		t.Errorf("the route passes %d times, expected 3", passes)
	}
	if waitMs := cost * base.Refill.PeriodMs / base.Refill.Units; waitMs != 20*minuteMs {
		t.Errorf("the next pass takes %d ms, expected 20 minutes", waitMs)
	}
}

func TestSampleRequiresIdentityOnEveryPath(t *testing.T) {
	p, err := Parse([]byte(Sample))
	if err != nil {
		t.Fatal(err)
	}
	for _, uri := range []string{"/", "/v1/models", "/v1/chat/completions"} {
		for _, route := range p.FindReachableRoutes(Request{Method: "POST", Host: "example.com", URI: uri}) {
			if !route.RequireIdentity {
				t.Errorf("%s reaches route %q, which admits anonymous callers", uri, route.Name)
			}
		}
	}
}
