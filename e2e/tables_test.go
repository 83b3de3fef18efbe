package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/api"
)

func formatLogin(requestID, name, address string) string {
	return fmt.Sprintf(`{"tenant_id":"login","route":"login","request_id":%q,"reserve":true,`+
		`"attributes":{"login":%q},"signals":{"ip":%q}}`, requestID, name, address)
}

func TestFloodedTableStillServesOtherCallers(t *testing.T) {
	t.Parallel()
	loginRules, err := os.ReadFile("../ops/rules/login.yaml")
	requireNoError(t, err)
	c := startCluster(t, append([]byte(`version: 1
tables: {buckets: 1000, rule_counters: 1000}
tiers: [{name: free, limits: [{name: base, capacity: 10000, refill: 1/1h}]}]
`), loginRules...), longTimeoutFlags...)
	node := c.Node("n1")
	countPasses := func(requests ...string) (passCount int) {
		t.Helper()
		for _, decision := range c.consumeBatch(t, node, requests...) {
			if decision.Allowed {
				passCount++
			}
		}
		return passCount
	}
	attemptLogins := func(name, address string) int {
		t.Helper()
		var attempts []string
		for range 7 {
			attempts = append(attempts, formatLogin(rand.Text(), name, address))
		}
		return countPasses(attempts...)
	}
	if passCount := attemptLogins("ann", "192.0.2.1"); passCount != 5 {
		t.Fatalf("%d attempts passed before the flood, expected 5", passCount)
	}

	var logins, principals []string
	for i := range 1000 {
		logins = append(logins,
			formatLogin(fmt.Sprint(i), fmt.Sprint("guess", i), fmt.Sprintf("10.%d.%d.1", i/256, i%256)))
		principals = append(principals, formatRequest("flood", fmt.Sprint(i), "r", 1))
	}
	if passCount := countPasses(logins...); passCount != len(logins) {
		t.Errorf("%d logins from new addresses passed, expected %d", passCount, len(logins))
	}
	if passCount := countPasses(principals...); passCount < 900 {
		t.Errorf("one tenant got %d of 1000 buckets, expected at least 900", passCount)
	}
	c.callConsume(t, node, formatRequest("flood", "another", "r", 1)).expectProblem(t, 503, api.ProblemTableFull)
	c.consumeUnits(t, node, "victim", 1).expectVerdict(t, 200, 9999)
	limitedPassCount, newNamePassCount := attemptLogins("ann", "198.51.100.1"), attemptLogins("bob", "203.0.113.1")
	if limitedPassCount != 0 || newNamePassCount != 5 {
		t.Errorf("%d attempts passed for the limited name and %d for a new one, expected 0 and 5",
			limitedPassCount, newNamePassCount)
	}

	warnings := strings.Join(c.fetchNodeStatus(t, node).Warnings, "\n")
	for _, expected := range []string{"table buckets is near its bound", `rule "login-name"`, `rule "login-prefix"`} {
		if !strings.Contains(warnings, expected) {
			t.Errorf("the status warns %q, expected %q in it", warnings, expected)
		}
	}
	metrics := c.callAsAdmin(t, node, "GET /metrics", "").body
	if expected := `quorumgate_rule_near_bound{rule="login-name"} 1`; !strings.Contains(metrics, expected) {
		t.Errorf("the metrics lack %s", expected)
	}
}
