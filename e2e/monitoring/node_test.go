package monitoring

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const (
	filesDirectory = "../../ops/monitoring/"
	manualPath     = "../../docs/reference/metrics.md"
	viewerToken    = "the-viewer-token"
	policyText     = `
version: 1
tiers:
  - name: free
    limits:
      - {name: base, capacity: 2, refill: 1/24h}
      - {name: trial, capacity: 1, refill: 1/24h, observe: true}
rules:
  - name: bots
    match: {tenants: [watched], bot_score_below: 30}
    count_by: []
    limit: {counts: requests, capacity: 1, refill: 1/24h}
    action: observe
  - name: shared
    match: {tenants: [watched]}
    count_by: []
    limit: {counts: requests, capacity: 1, refill: 1/24h}
    action: throttle
`
)

func fetchPath(t *testing.T, node *localcluster.Node, path, token string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(clustertest.NewContext(t), http.MethodGet, node.URL+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

// scrapeMetrics returns the sum of each series over the running nodes.
func scrapeMetrics(t *testing.T, cluster *localcluster.Cluster) map[string]float64 {
	t.Helper()
	sums := map[string]float64{}
	for _, node := range cluster.Nodes() {
		if !node.Running() {
			continue
		}
		_, text := fetchPath(t, node, api.PathMetrics, viewerToken)
		for _, sample := range regexp.MustCompile(`(?m)^(\w\S*) (\S+)$`).FindAllStringSubmatch(text, -1) {
			value, _ := strconv.ParseFloat(sample[2], 64)
			sums[sample[1]] += value
		}
	}
	return sums
}

func fetchActivity(t *testing.T, node *localcluster.Node) (activity api.Activity) {
	t.Helper()
	status, text := fetchPath(t, node, api.PathActivity+"?seconds=300", viewerToken)
	if status != http.StatusOK || json.Unmarshal([]byte(text), &activity) != nil {
		t.Fatal(text)
	}
	return activity
}

func TestClusterMetrics(t *testing.T) {
	// These rules make one request match more rules than are counted in one step.
	text := []byte(policyText)
	for i := range 10 {
		text = fmt.Appendf(
			text,
			"  - {name: r%d, match: {tenants: [watched]}, count_by: [], "+
				"limit: {capacity: 1, refill: 1/24h}, action: observe}\n",
			i,
		)
	}
	cluster := clustertest.Start(t, localcluster.Options{Policy: text})
	token := api.Token{
		Name:   "prometheus",
		Role:   api.TokenViewer,
		SHA256: []string{fsm.ComputeDigest(viewerToken).String()},
	}
	if _, err := cluster.AdminClient().SetToken(clustertest.NewContext(t), token); err != nil {
		t.Fatal(err)
	}
	clustertest.WaitUntil(t, "the policy's names have series", func() bool {
		_, text := fetchPath(t, cluster.Nodes()[0], api.PathMetrics, viewerToken)
		return strings.Contains(text, `quorumgate_verdicts_total{limit="base"`)
	})
	for _, step := range []struct {
		name string
		run  func(*testing.T, *localcluster.Cluster)
	}{
		{"exports every referenced metric, and documents every exported one", checkMetricNames},
		{"passes promtool's lint", func(t *testing.T, c *localcluster.Cluster) {
			_, text := fetchPath(t, c.Nodes()[0], api.PathMetrics, viewerToken)
			runPromtool(t, text, "check", "metrics")
		}},
		{"requires the right role for each endpoint", checkAuthorization},
		{"counts a flood of callers in the same series", checkFlood},
		{"counts rules and missing signals", checkRules},
		{"shows the loss of its leader and its quorum", checkOutage},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, cluster) })
	}
}

func checkMetricNames(t *testing.T, cluster *localcluster.Cluster) {
	// This metric has series only once a provider has rejected a token, which the e2e tests check.
	exists, manual := map[string]bool{"quorumgate_token_rejections_total": true}, readFile(t, manualPath)
	for series := range scrapeMetrics(t, cluster) {
		name, _, _ := strings.Cut(series, "{")
		family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")
		if !exists[family] && strings.HasPrefix(name, "quorumgate_") && !strings.Contains(manual, "`"+family+"`") {
			t.Errorf("%s is not in %s", family, manualPath)
		}
		exists[name], exists[family] = true, true
	}
	for _, path := range []string{filesDirectory + "alerts.yaml", filesDirectory + "dashboard.json", manualPath} {
		names := regexp.MustCompile(`\b(quorumgate|process)_\w+`).FindAllString(readFile(t, path), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			// On other systems the process collector needs cgo for some of its metrics.
			if !exists[name] && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
				t.Errorf("%s names %s, which no node has", path, name)
			}
		}
	}
}

func checkAuthorization(t *testing.T, cluster *localcluster.Cluster) {
	admin, _ := cluster.Directory().ReadAdminToken()
	gateway, _ := cluster.Directory().ReadGatewayToken()
	for path, expected := range map[string][4]int{
		api.PathMetrics:                         {401, 403, 200, 200},
		api.PathActivity:                        {401, 403, 200, 200},
		api.PathActivity + "?seconds=301":       {401, 403, 400, 400},
		api.PathWhoami:                          {401, 403, 200, 200},
		api.PathProfiles + "heap":               {401, 403, 403, 200},
		api.PathProfiles + "profile?seconds=1":  {401, 403, 403, 200},
		api.PathProfiles + "profile?seconds=61": {401, 403, 403, 400},
		api.PathProfiles + "cmdline":            {401, 403, 403, 404},
	} {
		for i, token := range []string{"", gateway, viewerToken, admin} {
			if status, _ := fetchPath(t, cluster.Nodes()[0], path, token); status != expected[i] {
				t.Errorf("%s with token %d returned %d, expected %d", path, i, status, expected[i])
			}
		}
	}
}

func checkFlood(t *testing.T, cluster *localcluster.Cluster) {
	const callers, heavyDenials = 2000, 200
	before := scrapeMetrics(t, cluster)
	var requests []api.ConsumeRequest
	for i := range callers {
		name := fmt.Sprint("caller-", i)
		requests = append(requests, api.ConsumeRequest{TenantID: name, PrincipalID: name, Model: name, CostUnits: 1})
	}
	requests = append(
		requests,
		slices.Repeat([]api.ConsumeRequest{{TenantID: "acme", PrincipalID: "heavy", CostUnits: 1}}, 2+heavyDenials)...)
	clustertest.DecideRequests(t, cluster, requests...)
	after := scrapeMetrics(t, cluster)
	if !slices.Equal(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		t.Errorf("%d series became %d", len(before), len(after))
	}
	// On a slow machine the client may retry a request, and each response is counted.
	for series, minValue := range map[string]float64{
		`quorumgate_decisions_total{outcome="PASS"}`:                         callers + 2,
		`quorumgate_verdicts_total{limit="base",outcome="FAIL",tier="free"}`: heavyDenials,
		`quorumgate_would_deny_total{limit="trial",tier="free"}`:             1,
		`quorumgate_commit_batch_size_sum`:                                   callers,
		`quorumgate_table_entries{table="buckets"}`:                          callers,
	} {
		if after[series] < minValue {
			t.Errorf("%s is %v, expected %v", series, after[series], minValue)
		}
	}
	for _, node := range cluster.Nodes() {
		clustertest.WaitUntil(t, node.Name+" shows the whole cluster's traffic", func() bool {
			activity, passed := fetchActivity(t, node), 0.0
			for _, second := range activity.Seconds {
				passed += float64(second.Pass)
			}
			return passed == scrapeMetrics(t, cluster)[`quorumgate_decisions_total{outcome="PASS"}`] &&
				len(activity.MostDenied) == 1 && activity.MostDenied[0].PrincipalID == "heavy" &&
				activity.MostDenied[0].Count >= heavyDenials
		})
	}
}

func checkRules(t *testing.T, cluster *localcluster.Cluster) {
	// These requests have no signals.
	for _, principal := range []string{"a", "b", "c"} {
		clustertest.DecideRequests(t, cluster,
			api.ConsumeRequest{TenantID: "watched", PrincipalID: principal, CostUnits: 1})
	}
	sums := scrapeMetrics(t, cluster)
	for series, minValue := range map[string]float64{
		`quorumgate_rule_matches_total{outcome="passed",rule="shared"}`:        1,
		`quorumgate_rule_matches_total{outcome="denied",rule="shared"}`:        2,
		`quorumgate_verdicts_total{limit="shared",outcome="FAIL",tier="free"}`: 2,
		`quorumgate_rule_matches_total{outcome="would_deny",rule="r9"}`:        2,
		`quorumgate_degraded_decisions_total`:                                  3,
	} {
		if sums[series] < minValue {
			t.Errorf("%s is %v, expected %v", series, sums[series], minValue)
		}
	}
}

func checkOutage(t *testing.T, cluster *localcluster.Cluster) {
	var survivor *localcluster.Node
	killLeader := func() {
		leader, err := cluster.WaitForLeader(clustertest.NewContext(t))
		if err != nil {
			t.Fatal(err)
		}
		if err := leader.Kill(); err != nil {
			t.Fatal(err)
		}
		survivor = cluster.Nodes()[slices.IndexFunc(cluster.Nodes(), (*localcluster.Node).Running)]
	}
	killLeader()
	clustertest.WaitUntil(t, "two nodes have seen a second election", func() bool {
		sums := scrapeMetrics(t, cluster)
		return sums["quorumgate_elections_total"] >= 4 && sums["quorumgate_is_leader"] == 1 &&
			sums["quorumgate_ready"] == 2
	})
	if missing := fetchActivity(t, survivor).Missing; len(missing) != 1 {
		t.Errorf("%v are missing, expected one node", missing)
	}
	killLeader()
	clustertest.WaitUntil(t, "the last node reports that it has no quorum", func() bool {
		sums := scrapeMetrics(t, cluster)
		return sums["quorumgate_voters"] == 3 && sums["quorumgate_ready"] == 0 && sums["quorumgate_has_leader"] == 0
	})
	// The activity names principals, and a node without a quorum cannot confirm the token.
	if status, text := fetchPath(t, survivor, api.PathActivity, viewerToken); status != http.StatusServiceUnavailable {
		t.Errorf("expected status 503 without a quorum, actual %d %s", status, text)
	}
}
