package tuning

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func (c *cluster) suggestLimits(includeDenied bool, goals Goals) (*Suggestions, error) {
	analyzer := NewPeakAnalyzer(Period{}, 60_000, includeDenied)
	c.feedRecords(0, analyzer.AddRecord)
	return analyzer.SuggestLimits(goals)
}

func TestSuggestLimitsWithEachMethod(t *testing.T) {
	c := newCluster(t, strings.ReplaceAll(basicPolicy, "50", "5000"))
	c.setEntitlement("acme", "bob", "pro")
	// Each principal's peak is two requests that cross a minute boundary. Its third request is in another
	// window.
	for _, afterMs := range []int64{59_000, 2000, 70_000} {
		c.timestamp.ClusterMs += afterMs
		for n := range int64(100) {
			c.sendBurst(fsm.Consume, fmt.Sprint(n), 1, n+1)
		}
		c.sendBurst(fsm.Consume, "bob", 5, 20)
		c.sendBurst(fsm.Consume, "", 1, 1000)
	}
	goals := Goals{
		HeadroomPercent: 50, BackendUnits: 10_000, PricePerMillion: big.NewRat(2, 1), SpendPeriodMs: 86_400_000,
		Ceilings: map[string]*big.Rat{"free": big.NewRat(1, 1000), "pro": big.NewRat(1, 1)},
	}
	actual, err := c.suggestLimits(false, goals)
	requireNoError(t, err)
	if free := actual.Tiers[0]; free.Cost != (Percentiles{100, 180, 198, 200}) || free.Requests.Max != 2 ||
		free.MostActive != 100 {
		t.Errorf("%+v", free)
	}
	for i, expected := range [][]BaseLimit{
		{{"free", 297, 297, 60_000}, {"pro", 300, 300, 60_000}},
		{{"free", 250, 250, 86_400_000}, {"pro", 300, 499_700, 86_400_000}},
		{{"free", 99, 99, 60_000}, {"pro", 100, 100, 60_000}},
	} {
		method := actual.Candidates[i]
		candidate, err := policy.Parse([]byte(method.Policy))
		if err != nil || !slices.Equal(method.Limits, expected) || candidate.Version != 2 ||
			candidate.Route("chat") == nil ||
			findBaseLimit(candidate.Tiers[1]).Refill.Units != expected[1].RefillUnits {
			t.Errorf("%+v (%v)", method, err)
		}
	}
	requireNote(t, actual.Notes, `Under "backend", a request of 100 units`)
	delete(goals.Ceilings, "pro")
	if _, err := c.suggestLimits(false, goals); err == nil ||
		!strings.Contains(err.Error(), `"pro" needs a spend ceiling`) {
		t.Errorf("without a ceiling for one tier: %v", err)
	}
}

func TestClippedPeaksAndIdleTiersAreNoted(t *testing.T) {
	c := newCluster(t, basicPolicy)
	c.sendBurst(fsm.Consume, "ann", 14, 5)
	actual, err := c.suggestLimits(false, Goals{})
	requireNoError(t, err)
	requireNote(t, actual.Notes, "clipped the peaks of 1 of 1")
	requireNote(t, actual.Notes, `"pro" had no traffic`)
	actual, err = c.suggestLimits(true, Goals{})
	requireNoError(t, err)
	if limits := actual.Candidates[0].Limits; limits[0].CapacityUnits != 70 || limits[1].CapacityUnits != 700 {
		t.Errorf("including denied requests: %+v", limits)
	}
}

func TestSuggestedPolicyPreservesOtherSettings(t *testing.T) {
	actual, err := generateHistory(t, 1).suggestLimits(false, Goals{})
	requireNoError(t, err)
	if method := actual.Candidates[0]; method.Problem != "" ||
		!strings.Contains(method.Policy, "tighten_above: 200.5") {
		t.Errorf("%+v", method)
	}
}
