package cloudflare_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/internal/cloudflare"
)

const (
	zoneID = "0123456789abcdef0123456789abcdef"
	sample = `{"host": "api.example.com", "path": "/v1/chat", "asns": [64501, 900, 64501],
	"ja4_fingerprints": ["t13d_bbbbbb", "t13d_aaaaaa"], "bot_score_below": 30,
	"period_seconds": 60, "requests_per_period": 100, "mitigation_seconds": 0}`
)

func TestBuildRuleSortsSetsAndDisablesRule(t *testing.T) {
	rule, err := cloudflare.BuildRule([]byte(sample))
	expected := `(http.host eq "api.example.com" and http.request.method eq "POST" and ` +
		`http.request.uri.path eq "/v1/chat" and ` +
		`cf.bot_management.score ge 1 and cf.bot_management.score lt 30 and not cf.bot_management.verified_bot and ` +
		`ip.src.asnum in {900 64501} and cf.bot_management.ja4 in {"t13d_aaaaaa" "t13d_bbbbbb"})`
	if text, _ := json.Marshal(rule); err != nil || rule.Expression != expected ||
		!strings.Contains(string(text), `"enabled":false`) {
		t.Fatalf("actual %s, %v", text, err)
	}
}

func TestBuildRuleErrorsNameInvalidField(t *testing.T) {
	for _, c := range [][3]string{
		{
			"api.example.com", "API.example.com", "host"}, {"api.example.com", `a.com\n`, "host"},
		{"/v1/chat", `/v1\" or true`, "path"},
		{
			"900", "900.0", "asns"}, {"900", "true", "asns"}, {"[64501, 900, 64501]", "[]", "asns"},
		{"t13d_aaaaaa", "short", "ja4"},
		{
			": 30", ": 1", "bot_score_below"}, {": 60", ": 61", "period_seconds"},
		{": 100", ": 1e2", "requests_per_period"},
		{": 100", ": 0", "requests_per_period"}, {": 0}", ": null}", "mitigation_seconds"},
		{
			"{", `{"host": "a",`, "duplicate"}, {`"host"`, `"Host"`, "exactly the fields"},
		{"{", "\ufeff{", "byte-order mark"},
	} {
		if _, err := cloudflare.BuildRule([]byte(strings.Replace(sample, c[0], c[1], 1))); err == nil ||
			!strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: actual %v", c[1], err)
		}
	}
}

type object = map[string]any

// fakeCloudflare follows the published Rulesets API: PATCH replaces a rule, a rule
// without `enabled` is enabled, and a write returns the whole ruleset.
type fakeCloudflare struct {
	sync.Mutex
	exists, dropsWrites bool
	rules               []object
	writes              int
}

func (c *fakeCloudflare) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	var body object
	_ = json.UnmarshalRead(r.Body, &body)
	accept := func(rule object, id string) object {
		if c.writes++; rule["enabled"] == nil {
			rule["enabled"] = true
		}
		rule["id"], rule["version"] = id, "1"
		return rule
	}
	status := http.StatusOK
	call := r.Method + strings.TrimPrefix(r.URL.Path, "/client/v4/zones/"+zoneID+"/rulesets")
	patched := slices.IndexFunc(c.rules,
		func(rule object) bool { return call == fmt.Sprint("PATCH/set/rules/", rule["id"]) })
	switch {
	case r.Header.Get("Authorization") != "Bearer secret":
		status = http.StatusForbidden
	case call == "POST" && !c.exists && body["phase"] == "http_ratelimit" && body["kind"] == "zone":
		c.exists, c.rules = true, []object{accept(body["rules"].([]any)[0].(object), "first")}
	case !c.exists:
		status = http.StatusNotFound
	case call == "GET/phases/http_ratelimit/entrypoint", c.dropsWrites:
	case call == "POST/set/rules":
		c.rules = append(c.rules, accept(body, "appended"))
	case patched >= 0:
		c.rules[patched] = accept(body, c.rules[patched]["id"].(string))
	default:
		status = http.StatusBadRequest
	}
	response := object{
		"success": true,
		"errors":  []object{},
		"result":  object{"id": "set", "version": "1", "rules": c.rules},
	}
	if status != http.StatusOK {
		response = object{"success": false, "errors": []object{{"code": 10003, "message": "rejected"}}, "result": nil}
	}
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, response)
}

func (c *fakeCloudflare) syncRule(t *testing.T, token, policy string, overdue bool) (cloudflare.SyncResult, error) {
	server := httptest.NewServer(c)
	defer server.Close()
	zone, err := cloudflare.NewZone(server.URL+"/client/v4", zoneID, token)
	rule, buildErr := cloudflare.BuildRule([]byte(policy))
	if err != nil || buildErr != nil {
		t.Fatal(err, buildErr)
	}
	rule.Ref = cloudflare.DefaultRef(rule)
	return zone.SyncRule(t.Context(), rule, overdue)
}

func (c *fakeCloudflare) assertSync(t *testing.T, policy string, overdue bool, action string, enabled bool) {
	t.Helper()
	if actual, err := c.syncRule(t, "secret", policy, overdue); err != nil || actual.Action != action ||
		actual.Rule.Enabled != enabled {
		t.Fatalf("actual %+v, %v; expected %s", actual, err, action)
	}
}

func TestSyncCreatesTheEntryPointOnce(t *testing.T) {
	c := &fakeCloudflare{}
	c.assertSync(t, sample, false, cloudflare.ActionAdded, false)
	c.assertSync(t, sample, false, cloudflare.ActionUnchanged, false)
	if c.writes != 1 {
		t.Fatalf("%d writes", c.writes)
	}
}

func TestSyncKeepsOtherRulesAndDisablesAfterReview(t *testing.T) {
	c := &fakeCloudflare{exists: true, rules: []object{{"id": "a"}, {"id": "b"}}}
	c.assertSync(t, sample, false, cloudflare.ActionAdded, false)
	c.rules[2]["enabled"], c.rules[2]["action_parameters"] = true, "the operator's"
	c.rules = append(c.rules, object{"id": "c"})
	c.assertSync(t, sample, false, cloudflare.ActionUnchanged, true)
	c.assertSync(t, sample, true, cloudflare.ActionDisabled, false)
	if c.rules[2]["action_parameters"] == nil {
		t.Error("disabling lost a field")
	}
	c.rules[2]["enabled"] = true
	c.assertSync(t, strings.Replace(sample, "900", "901", 1), false, cloudflare.ActionUpdated, false)
	if others := fmt.Sprint(c.rules[:2], c.rules[3:]); others != "[map[id:a] map[id:b]] [map[id:c]]" {
		t.Errorf("the other rules are now %s", others)
	}
}

func TestSyncReportsLostWriteAndInvalidToken(t *testing.T) {
	if _, err := (&fakeCloudflare{exists: true, dropsWrites: true}).syncRule(t, "secret", sample, false); err == nil ||
		!strings.Contains(err.Error(), "read back") {
		t.Errorf("a lost write: %v", err)
	}
	if _, err := (&fakeCloudflare{}).syncRule(t, "wrong", sample, false); err == nil ||
		!strings.Contains(err.Error(), "entrypoint: 403") {
		t.Errorf("a wrong token: %v", err)
	}
}

func TestBuildEnforcesExpressionLength(t *testing.T) {
	const maxLength = 4096
	rule, err := cloudflare.BuildRule([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	longestPath := "/v1/chat" + strings.Repeat("x", maxLength-len(rule.Expression))
	if _, err := cloudflare.BuildRule([]byte(strings.Replace(sample, "/v1/chat", longestPath, 1))); err != nil {
		t.Errorf("an expression of %d characters: %v", maxLength, err)
	}
	var fingerprints strings.Builder
	for index := range 120 {
		fmt.Fprintf(&fingerprints, `"t13d1516h2_8daaf6152771_%012d", `, index)
	}
	for _, policy := range []string{
		strings.Replace(sample, "/v1/chat", longestPath+"x", 1),
		strings.Replace(sample, `"t13d_bbbbbb", `, fingerprints.String(), 1),
	} {
		if _, err := cloudflare.BuildRule([]byte(policy)); err == nil ||
			!strings.Contains(err.Error(), "maximum 4096") {
			t.Errorf("error is %v, expected one that names the limit", err)
		}
	}
}
