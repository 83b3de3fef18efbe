package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const customerLimitsPolicy = `  - {name: paced, match: {path: /paced}, tenant: paced, cost: 1}
customers:
  - {tenant: paced, limits: [{name: pace, per: tenant, algorithm: leaky_bucket, capacity: 9, refill: 1/200ms}]}
  - {tenant: queued, limits: [{name: base, algorithm: leaky_bucket, capacity: 3, refill: 1/1d}]}
  - tenant: watched
    limits: [{name: trial, observe: true, capacity: 1, refill: 1/366d}, {name: base, capacity: 3, refill: 1/366d}]
  - {tenant: logged, principal: u, limits: [{name: base, algorithm: sliding_log, capacity: 10, window: 1d}]}`

// formatReservation returns a request with "reserve": true for principal u of tenant.
func formatReservation(tenant, id string, costUnits int) string {
	return strings.Replace(formatRequest(tenant, "u", id, costUnits), "{", `{"reserve":true,`, 1)
}

func (c *cluster) fetchRemainingUnits(t *testing.T, tenant string) int64 {
	t.Helper()
	usage, err := c.Client().Usage(clustertest.NewContext(t), client.Caller{TenantID: tenant, PrincipalID: "u"})
	requireNoError(t, err)
	index := slices.IndexFunc(usage.Limits, func(l client.LimitUsage) bool { return l.Name == "base" })
	return usage.Limits[index].RemainingUnits
}

func TestLimitsAndSettlements(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, customerLimitsPolicy), longTimeoutFlags...)
	for name, test := range map[string]func(*testing.T, *cluster){
		"bad settlements": testBadSettlements,
		"leaky bucket":    testLeakyBucket,
		"observed limit":  testObservedLimit,
		"customer limit":  testCustomerLimit,
		"middleware":      testMiddlewareSettles,
		"import":          testEntitlementImport,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}

	t.Run("one of five concurrent reservations passes, and is settled once across a failover", func(t *testing.T) {
		leader, followers := c.findLeaderAndFollowers(t)
		var calls sync.WaitGroup
		passed := make(chan string, 5)
		for i := range 5 {
			calls.Go(func() {
				if c.callConsume(t, c.Nodes()[i%3], formatReservation("five", fmt.Sprint(i), 60)).Allowed {
					passed <- fmt.Sprint(i)
				}
			})
		}
		if calls.Wait(); len(passed) != 1 {
			t.Fatalf("%d passed", len(passed))
		}
		settlement := formatRequest("five", "u", <-passed, 25)
		first := decodeResponse[api.Settlement](t, c.callAsAdmin(t, leader, "POST /v1/settle", settlement))
		requireNoError(t, leader.Kill())
		retry := decodeResponse[api.Settlement](t, c.callAsAdmin(t, followers[0], "POST /v1/settle", settlement))
		if first.Replayed || !retry.Replayed || retry.SettledAtMs != first.SettledAtMs || retry.RemainingUnits != 75 {
			t.Errorf("first %+v, retry %+v", first, retry)
		}
		c.consumeUnits(t, followers[1], "five", 76).expectVerdict(t, 429, 75)
	})
}

func testBadSettlements(t *testing.T, c *cluster) {
	node := c.Node("n2")
	settle := func(body string) apiResponse { return c.callAPI(t, node, c.gatewayToken, "POST /v1/settle", body) }
	c.callConsume(t, node, formatRequest("bad", "u", "plain", 10)).expectVerdict(t, 200, 90)
	c.callConsume(t, node, formatReservation("bad", "plain", 10)).expectProblem(t, 422, api.ProblemIDReused)
	c.callConsume(t, node, formatReservation("bad", "r", 10)).expectVerdict(t, 200, 80)
	settle(formatRequest("bad", "u", "plain", 1)).expectProblem(t, 404, api.ProblemNotReserved)
	settle(formatRequest("bad", "v", "r", 1)).expectProblem(t, 404, api.ProblemNotReserved)
	settle(formatRequest("bad", "", "r", 1)).expectProblem(t, 400, "principal_id")
	settle(formatRequest("bad", "u", "r", -1)).expectProblem(t, 400, "cost_units")
	settle(`{"tenant_id":"bad","principal_id":"u","request_id":"r"}`).expectProblem(t, 400, "cost_units")
	settle(formatRequest("bad", "u", "r", 30)).expectStatus(t, 200)
	settle(formatRequest("bad", "u", "r", 0)).expectProblem(t, 422, "another cost")
	c.callAsAdmin(t, node, "GET /v1/usage?tenant_id=bad&principal=u", "").expectProblem(t, 400, "unknown parameter")
	if remainingUnits := c.fetchRemainingUnits(t, "bad"); remainingUnits != 60 {
		t.Errorf("%d left", remainingUnits)
	}
}

func testLeakyBucket(t *testing.T, c *cluster) {
	const dayMs = 24 * 60 * 60 * 1000
	node := c.Node("n3")
	var requests []string
	for _, requestID := range []string{"a", "b", "c", "d"} {
		requests = append(requests, formatRequest("queued", "u", requestID, 1))
	}
	for i, decision := range c.consumeBatch(t, node, requests...) {
		if decision.Allowed != (i < 3) || decision.DelayMs != int64(i%3)*dayMs {
			t.Errorf("request %d got %+v", i, decision)
		}
	}

	// Each of four sequential requests is released at least 200 ms after the previous one.
	handler := c.Client().Middleware(func(*http.Request) (client.Request, error) {
		return client.Request{TenantID: "paced", Route: "paced"}, nil
	})(http.NotFoundHandler())
	for name, send := range map[string]func(){
		"the gate": func() {
			c.callAPI(t, node, "", "POST /v1/gate/paced", "", "Quorumgate-Token", c.gatewayToken).expectStatus(t, 200)
		},
		"the middleware": func() { handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)) },
	} {
		startTime := time.Now()
		for range 4 {
			send()
		}
		if elapsed := time.Since(startTime); elapsed < 595*time.Millisecond {
			t.Errorf("%s released four requests in %v", name, elapsed)
		}
	}
}

func testObservedLimit(t *testing.T, c *cluster) {
	for i := range 5 {
		if r := c.consumeUnits(t, c.Nodes()[i%3], "watched", 1); r.Allowed != (i < 3) ||
			(r.WouldDeny == "trial") != (i > 0) {
			t.Errorf("request %d got %s", i, r.body)
		}
	}
}

func testCustomerLimit(t *testing.T, c *cluster) {
	node := c.Node("n1")
	first := c.consumeUnits(t, node, "logged", 6)
	if first.expectVerdict(t, 200, 4); first.header.Get("RateLimit") != `"base";r=4` {
		t.Errorf("actual %v", first.header)
	}
	if r := c.consumeUnits(t, node, "logged", 5); r.DecidedAtMs+r.RetryAfterMs != first.DecidedAtMs+86_400_000 {
		t.Errorf("first %s, then %s", first.body, r.body)
	}
	c.callConsume(t, node, formatRequest("logged", "v", "r", 6)).expectVerdict(t, 200, 94)
}

func testMiddlewareSettles(t *testing.T, c *cluster) {
	limit := c.Client().Middleware(func(*http.Request) (client.Request, error) {
		return client.Request{TenantID: "settling", PrincipalID: "u", CostUnits: 40, Reserve: true}, nil
	})
	for _, step := range []struct {
		handler http.HandlerFunc
		left    int64
	}{
		{func(_ http.ResponseWriter, r *http.Request) { client.ReportCost(r.Context(), 7) }, 93},
		{func(http.ResponseWriter, *http.Request) {}, 53},
	} {
		limit(step.handler).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
		clustertest.WaitUntil(t, fmt.Sprint(step.left, " units remain"), func() bool {
			return c.fetchRemainingUnits(t, "settling") == step.left
		})
	}
}

func testEntitlementImport(t *testing.T, c *cluster) {
	ctx, admin := clustertest.NewContext(t), c.AdminClient()
	countEntitlements := func() (n int) {
		for _, err := range admin.Entitlements(ctx, "bulk") {
			requireNoError(t, err)
			n++
		}
		return n
	}
	rows := make([]client.Entitlement, 2*api.MaxImportedRows+1)
	for i := range rows {
		rows[i] = client.Entitlement{TenantID: "bulk", PrincipalID: fmt.Sprint(i), Tier: "pro"}
	}
	rows[len(rows)-1].Tier = "gold"
	err := admin.ImportEntitlements(ctx, rows)
	problem, isProblem := errors.AsType[*client.ProblemError](err)
	if !isProblem || !strings.Contains(problem.Detail, "gold") || countEntitlements() != 0 {
		t.Fatalf("actual %v, and %d entitlements", err, countEntitlements())
	}
	rows[len(rows)-1].Tier = "pro"
	requireNoError(t, admin.ImportEntitlements(ctx, rows))
	c.callConsume(t, c.Node("n2"), formatRequest("bulk", "7", "a", 1)).expectVerdict(t, 200, 499)
	if removed, err := admin.RemoveEntitlement(ctx, "bulk", "7"); !removed || err != nil ||
		countEntitlements() != len(rows)-1 {
		t.Fatalf("removed: %v, %v, leaving %d", removed, err, countEntitlements())
	}
	c.callConsume(t, c.Node("n3"), formatRequest("bulk", "7", "b", 1)).expectVerdict(t, 200, 98)
}
