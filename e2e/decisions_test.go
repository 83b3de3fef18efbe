package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func testBatches(t *testing.T, c *cluster) {
	node := c.Node("n2")
	var actual []string
	requests := []string{
		formatRequest("batch", "u", "a", 60),
		formatRequest("batch", "u", "b", 0),
		"7",
		`{"tenant_id":"batch","x":{"y":[]}}`,
		formatRequest("batch", "u", "c", 60),
		formatRequest("batch", "u", "a", 60),
		formatRequest("batch", "u", "a", 1),
		formatRequest("batch", "u", "d", 101),
		`{"tenant_id":"batch","principal_id":"u","request_id":"e","route":"chat"}`,
	}
	for _, decision := range c.consumeBatch(t, node, requests...) {
		actual = append(actual, fmt.Sprint(decision.Status, decision.RemainingUnits, decision.Replayed))
	}
	expected := []string{
		"200 40 false",
		"400 0 false",
		"400 0 false",
		"400 0 false",
		"429 40 false",
		"200 40 true",
		"422 0 false",
		"422 0 false",
		"200 33 false",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("actual %q, expected %q", actual, expected)
	}

	// An error in the batch envelope rejects its valid requests too.
	validInput := formatRequest("batch", "u", "f", 1)
	for body, cause := range map[string]string{
		formatBatch(validInput, "{"): "malformed JSON", validInput: "unknown field",
		`{"requests":{}}`: "must be an array", "{}": "requests",
		strings.Replace(formatBatch(validInput), "]", `],"requests":[]`, 1): "repeated field",
	} {
		c.callAPI(t, node, c.gatewayToken, "POST /v1/consume/batch", body).expectProblem(t, 400, cause)
	}
	tooMany := formatBatch(slices.Repeat([]string{validInput}, api.MaxBatchRequests+1)...)
	c.callAPI(t, node, c.gatewayToken, "POST /v1/consume/batch", tooMany).expectProblem(t, 413, "1000")
	c.consumeBatch(t, node)
	c.consumeUnits(t, node, "batch", 33).expectVerdict(t, 200, 0)
}

func testHeaders(t *testing.T, c *cluster) {
	const unitSeconds = 366 * 24 * 3600
	node := c.Node("n3")
	passed, denied := c.consumeUnits(t, node, "headers", 100), c.consumeUnits(t, node, "headers", 2)
	if expected := 2*unitSeconds*1000 - (denied.DecidedAtMs - passed.DecidedAtMs); denied.RetryAfterMs != expected {
		t.Errorf("retry_after_ms is %d, expected %d", denied.RetryAfterMs, expected)
	}
	waitSeconds := (denied.RetryAfterMs + 999) / 1000
	policy := fmt.Sprintf(`"base";q=100;w=%d;quorumgate-unit="cost"`, int64(100*unitSeconds))
	for _, check := range [][2]string{
		{passed.header.Get("RateLimit"), `"base";r=0`},
		{passed.header.Get("RateLimit-Policy"), policy},
		{passed.header.Get("Retry-After"), ""},
		{denied.header.Get("RateLimit"), fmt.Sprintf(`"base";r=0;t=%d`, waitSeconds)},
		{denied.header.Get("RateLimit-Policy"), policy},
		{denied.header.Get("Retry-After"), fmt.Sprint(waitSeconds)},
	} {
		if check[0] != check[1] {
			t.Errorf("actual header %q, expected %q", check[0], check[1])
		}
	}
	clustertest.WaitUntil(t, "only followers name the leader", func() bool {
		leader, followers := c.findLeaderAndFollowers(t)
		return c.callAPI(t, followers[0], "", "GET /healthz", "").header.Get(api.HeaderLeader) == leader.URL &&
			c.callAPI(t, leader, "", "GET /healthz", "").header.Get(api.HeaderLeader) == ""
	})
}

func (r apiResponse) expectReplayOf(t *testing.T, first apiResponse) {
	t.Helper()
	// A replay has its own ledger record.
	expected := first.Decision
	expected.Replayed, expected.ReceiptSHA256, expected.LedgerPosition = true, r.ReceiptSHA256, r.LedgerPosition
	if r.Decision != expected {
		t.Errorf("actual %s, expected a replay of %s", r.body, first.body)
	}
}

func testIdempotency(t *testing.T, c *cluster) {
	pass, fail := formatRequest("ids", "u", "pass", 60), formatRequest("ids", "u", "fail", 60)
	passed, failed := c.callConsume(t, c.Node("n1"), pass), c.callConsume(t, c.Node("n1"), fail)
	passed.expectVerdict(t, 200, 40)
	failed.expectVerdict(t, 429, 40)
	c.callAsAdmin(t, c.Node("n1"), "PUT /v1/entitlements", `{"tenant_id":"ids","tier":"pro"}`).expectStatus(t, 200)
	for _, node := range c.Nodes() {
		c.callConsume(t, node, pass).expectReplayOf(t, passed)
		c.callConsume(t, node, fail).expectReplayOf(t, failed)
		c.callConsume(t, node, formatRequest("ids", "u", "pass", 1)).expectProblem(t, 422, api.ProblemIDReused)
	}
	c.callConsume(t, c.Node("n2"), formatRequest("ids", "other", "pass", 1)).expectVerdict(t, 200, 499)
	c.consumeUnits(t, c.Node("n2"), "ids", 1).expectVerdict(t, 200, 439)
}

func testDenialDoesNotChargeSharedLimit(t *testing.T, c *cluster) {
	// Ten principals can spend the tenant's 1,000 units only if no denial was charged.
	var requests []string
	for i := range 22 {
		requests = append(requests, formatRequest("shared", fmt.Sprint(i/2), fmt.Sprint(i), 100))
	}
	for i, decision := range c.consumeBatch(t, c.Node("n1"), requests...) {
		if decision.Allowed != (i%2 == 0 && i < 20) || i >= 20 && decision.Limit != "tenant" {
			t.Errorf("request %d got %+v", i, decision)
		}
	}
}

func testParallelCallsNeverOverspend(t *testing.T, c *cluster) {
	var passCount atomic.Int32
	var calls sync.WaitGroup
	for i := range 30 {
		calls.Go(func() {
			if c.consumeUnits(t, c.Nodes()[i%3], "race", 30).Allowed {
				passCount.Add(1)
			}
		})
	}
	if calls.Wait(); passCount.Load() != 3 {
		t.Errorf("%d calls passed, expected 3", passCount.Load())
	}
	c.consumeUnits(t, c.Node("n1"), "race", 11).expectVerdict(t, 429, 10)
}

func testEntitlementsApplyImmediately(t *testing.T, c *cluster) {
	var spentUnits int64
	for i := range 18 {
		tier, capacity := "pro", int64(500)
		if i%2 == 1 {
			tier, capacity = "free", 100
		}
		writer, reader := c.Nodes()[i/2%3], c.Nodes()[i/6]
		entitlement := fmt.Sprintf(`{"tenant_id":"tiers","principal_id":"u","tier":%q}`, tier)
		c.callAsAdmin(t, writer, "PUT /v1/entitlements", entitlement).expectStatus(t, 200)
		spentUnits++
		c.consumeUnits(t, reader, "tiers", 1).expectVerdict(t, 200, capacity-spentUnits)
	}
}
