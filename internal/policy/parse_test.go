package policy

import (
	_ "embed"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"

	"github.com/quorumgate/quorumgate/bucket"
)

//go:embed testdata/full.yaml
var fullPolicy string

const minimalPolicy = "version: 1\ntiers: [{name: free, limits: [{name: base, capacity: 1000, refill: 1/s}]}]\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func mustParse(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// editFullPolicy returns fullPolicy with the first occurrence of old replaced.
func editFullPolicy(t *testing.T, old, replacement string) string {
	t.Helper()
	if !strings.Contains(fullPolicy, old) {
		t.Fatalf("the policy has no %q", old)
	}
	return strings.Replace(fullPolicy, old, replacement, 1)
}

func assertErrorContains(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("actual error %v, expected one that contains %q", err, part)
		}
	}
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v, expected %+v", actual, expected)
	}
}

func TestParseReadsEveryKey(t *testing.T) {
	p := mustParse(t, fullPolicy)
	assertEqual(t, []int64{p.Version, p.IdempotencyWindowMs}, []int64{7, 90_000})
	assertEqual(t, p.Tables, Tables{1000, 2000, 50_000_000, 2_000_000, 5_000_000, 2_000_000})
	assertEqual(t, p.Tiers[1].Limits[2], Limit{
		"large", CountsCost, PerAPIKey, []string{"chat"}, []string{"gpt-large"}, false, "",
		bucket.Limit{CapacityUnits: 40000, Refill: bucket.Rate{Units: 40000, PeriodMs: 60_000}},
	})
	assertEqual(t, p.Anonymous[0].Refill, bucket.Rate{Units: 100, PeriodMs: 86_400_000})
	assertEqual(t, *p.Route("chat"), Route{
		Name: "chat", Match: &Match{"api.example.com", "POST", "/v1/chat/completions"}, Tenant: "démo",
		RequireIdentity: true, CostUnits: 4000, HasLimits: true,
		CostRule: &CostRule{OpenAIChat, 3, 250, 2000, 50, map[string]Weight{"gpt-small": 100, "gpt-large": 5000}},
	})
	assertEqual(t, *p.Route("job"), Route{Name: "job", Tenant: "public", CostUnits: 500})
	assertEqual(t, p.Gateway("edge"), Gateway{
		"edge",
		"X-Request-Id",
		"X-Real-Ip",
		&AssertedIdentity{"", "X-Org", "X-User", "X-Session"},
		403,
		SignalTrust{MaxAgeMs: 30_000},
	})
	assertEqual(t, p.Providers[0].Tenant, Binding{Claim: []string{"org", "id"}})
	assertEqual(t, p.Providers[1].Principal, Binding{Claim: []string{"sub"}})
	assertEqual(t, p.Providers[1].Introspection.CacheMs, 10_000)
}

func TestParseAppliesDefaults(t *testing.T) {
	p := mustParse(t, minimalPolicy)
	assertEqual(t, p.IdempotencyWindowMs, 60_000)
	assertEqual(t, p.Tables, Tables{10_000_000, 10_000_000, 50_000_000, 2_000_000, 5_000_000, 2_000_000})
	assertEqual(t, p.Unmatched, Route{Tenant: "default", CostUnits: 1})
	assertEqual(t, p.Gateway("edge"), Gateway{Name: "edge", DenialStatus: 429, Signals: SignalTrust{MaxAgeMs: 30_000}})
	assertEqual(t, p.Route(""), nil)

	sample := mustParse(t, Sample)
	assertEqual(t, sample.Anonymous, sample.Tiers[0].Limits[:2])
}

func TestParseAcceptsOnlyValidRates(t *testing.T) {
	for text, expected := range map[string][2]int64{
		"10/30s": {10, 30_000}, "1/s": {1, 1000}, "1/ms": {1, 1}, "5 / 2m": {5, 120_000},
		"1_000_000/30d": {1_000_000, 2_592_000_000}, "9007199254740/366d": {bucket.MaxUnits, bucket.MaxPeriodMs},
	} {
		actual := mustParse(t, strings.Replace(minimalPolicy, "1/s", text, 1)).Tiers[0].Limits[0].Refill
		assertEqual(t, [2]int64{actual.Units, actual.PeriodMs}, expected)
	}
	for _, text := range []string{
		"0/s", "-1/s", "1.5/s", "1/0s", "1/367d", "1/1.5s", "10", "1/", "/s", "1/1M", "1/1us", "1/s/s",
		"9007199254741/s", "1/99999999999999999999d",
	} {
		_, err := Parse([]byte(strings.Replace(minimalPolicy, "1/s", text, 1)))
		assertErrorContains(t, err, "line 2: tiers[0].limits[0].refill: must be a rate")
	}
}

func TestParseRejectsInvalidIntegers(t *testing.T) {
	for _, text := range []string{
		"0", "-1", "1.5", "1.0", "1e3", "010", "0x10", `"10"`, "9007199254741", "99999999999999999999", "true",
		"null", "[1]", "{a: 1}", ".inf",
	} {
		_, err := Parse([]byte(editFullPolicy(t, "capacity: 10,", "capacity: "+text+",")))
		assertErrorContains(t, err, "line 10: tiers[0].limits[1].capacity: must be an integer from 1 to 9007199254740")
	}
}

func TestParseErrorsIncludeLineAndCause(t *testing.T) {
	for _, c := range []struct {
		old, replacement string
		line             int
		cause            string
	}{
		{"version: 7", "version: 7\nquotas: []", 3, `unknown key "quotas"`},
		{"version: 7", "version: 7\nversion: 8", 3, "repeated; it first appears on line 2"},
		{"version: 7", "Version: 7", 2, "unknown key"},
		{"version: 7", "version: !!int 7", 2, "tags"},
		{"version: 7", "version: *v", 2, "no anchor"},
		{"version: 7", "version:", 2, "not empty"},
		{"90s", "999ms", 3, "from 1s to 1d"},
		{"90s", "25h", 3, "from 1s to 1d"},
		{"90s", "90", 3, "duration"},
		{"buckets: 2000", "buckets: 1000000001", 4, "from 1 to 1000000000"},
		{"buckets: 2000", `buckets: 1, "buckets": 2`, 4, "repeated"},
		{"preflights: true", "preflights: yes", 5, "true or false"},
		{"name: free", `name: "fr\"ee"`, 7, "not a valid name"},
		{"name: pro", "name: free", 12, "used twice"},
		{"name: base", "name: other", 8, `requires a limit named "base"`},
		{"name: base", "name: base, per: tenant", 9, "must be per principal"},
		{"name: base", "name: base, routes: [chat]", 9, "no routes or models"},
		{"token_bucket", "gcra", 9, "must be token_bucket or leaky_bucket"},
		{"algorithm: token_bucket", "shadow: true", 9, "unknown key"},
		{"capacity: 10, ", "", 10, "capacity: is missing"},
		{"name: tenant", "name: requests", 11, "used twice"},
		{"counts: requests, capacity: 100", "capacity: 100", 15, "same counts and per"},
		{"routes: [chat]", "routes: [chats]", 16, `no route named "chats"`},
		{"routes: [chat]", "routes: []", 16, "must have 1 to"},
		{"name: base, capacity: 5000", "name: other, capacity: 5000", 18, `requires a limit named "base"`},
		{"100/24h}", "100/24h}\n    - {name: all, per: tenant, capacity: 1, refill: 1/s}", 20, "cannot be per tenant"},
		{"api.example.com", `"api.example.com:443"`, 22, "no scheme, port"},
		{"path: /v1/chat/completions", "path: /v1/../chat", 22, "normalized path"},
		{"path: /v1/chat/completions", "path: /v1/chat*", 22, "normalized path"},
		{"path: /v1/chat/completions", "path: v1/chat", 22, "normalized path"},
		{"démo", "d\xe9mo", 23, "save the policy as UTF-8"},
		{"démo", "12", 23, "put it in quotes"},
		{"      api: openai_chat\n", "", 25, "api: is missing"},
		{"0.25", "0.0001", 29, "three decimals"},
		{"0.25", "0", 29, "from 0.001"},
		{"cost: 500", "cost: 90001", 33, "fits in no tier"},
		{
			"cost: 500", "cost: 1\n    match: {host: API.example.com., method: post, path: /V1/chat/completions/}",
			35, `same requests as route "chat"`,
		},
		{"cost: 10,", "cost: 90001,", 35, "fits in no tier"},
		{"x-request-id", "quorumgate-token", 38, "own secret"},
		{"403", "500", 40, "429 or 403"},
		{"tenant_header: X-Org", "tenant_header: X-Org, tenant: acme", 41, "not both"},
		{"      audience: api\n", "", 45, "audience: is missing"},
		{"RS256", "HS256", 48, "must be RS256"},
		{"RS256", "none", 48, "must be RS256"},
		{"https://login.example.com/jwks.json", "http://login.example.com/jwks.json", 49, "https"},
		{"https://login.example.com/jwks.json", "http://localhost.example.com/", 49, "https"},
		{"https://login.example.com/jwks.json", "file:///keys.json", 49, "https"},
		{"{claim: uid}", "uid", 51, "{claim: NAME} or {value: CONSTANT}"},
		{"QUORUMGATE_INTROSPECTION_PARTNERS", "DATABASE_PASSWORD", 58, "starts with QUORUMGATE_INTROSPECTION_"},
		{"{value: partners}", "{value: partners}\n  - {name: b, header: X-Token, tenant: {value: b}, " +
			"introspection: {url: 'https://b.example', " +
			"client_id: b, client_secret_env: QUORUMGATE_INTROSPECTION_B}}", 63, "would receive the tokens"},
		{"{value: partners}", "{value: partners}\n---\nversion: 8", 64, "second document"},
	} {
		text := editFullPolicy(t, c.old, c.replacement)
		for _, encoded := range []string{text, strings.ReplaceAll(text, "\n", "\r\n")} {
			_, err := Parse([]byte(encoded))
			assertErrorContains(t, err, fmt.Sprintf("line %d: ", c.line), c.cause)
		}
	}
}

func TestEncodingsAndFormatsParseIdentically(t *testing.T) {
	compact := jsontext.Value(must(yaml.YAMLToJSON([]byte(fullPolicy))))
	if err := compact.Compact(); err != nil {
		t.Fatal(err)
	}
	tabbed := compact.Clone()
	if err := tabbed.Indent(jsontext.WithIndent("\t")); err != nil {
		t.Fatal(err)
	}
	windows := strings.ReplaceAll(fullPolicy, "\n", "\r\n")
	for name, encoded := range map[string]string{
		"CRLF":             windows,
		"BOM":              "\ufeff" + windows,
		"UTF-16LE":         must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
		"UTF-16BE":         must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(fullPolicy)),
		"document markers": "%YAML 1.2\n---\n" + fullPolicy + "...\n",
		"aliases": strings.Replace(editFullPolicy(t, "audience: api", "audience: &aud api"),
			"audience: [api]", "audience: [*aud]", 1),
		"compact JSON":   string(compact),
		"JSON with tabs": string(tabbed),
		"escaped JSON":   strings.NewReplacer("/", `\/`, "é", `\u00e9`).Replace(string(compact)),
	} {
		t.Run(name, func(t *testing.T) { assertEqual(t, mustParse(t, encoded), mustParse(t, fullPolicy)) })
	}
}

func TestParseRejectsOversizedInput(t *testing.T) {
	var models, limits, tiers []string
	for i := range 1000 {
		models = append(models, fmt.Sprint("m", i))
		limits = append(limits, fmt.Sprintf("{name: l%d, capacity: 1, refill: 1/s, models: *m}", i))
		tiers = append(tiers, fmt.Sprintf("{name: t%d, limits: *l}", i))
	}
	formatWithLimits := func(n int) string {
		return fmt.Sprintf("version: 1\ntiers: [{name: t, limits: &l [{name: base, capacity: 1, refill: 1/s}, "+
			"{name: m, capacity: 1, refill: 1/s, models: &m [%s]}, %s]}, %s]", strings.Join(models, ", "),
			strings.Join(limits[:n-2], ", "), strings.Join(tiers[:60], ", "))
	}
	for _, c := range [][2]string{
		{"# nothing\n", "empty"},
		{minimalPolicy + strings.Repeat("#\n", MaxTextBytes), "larger than"},
		{strings.Repeat("[", 20_000), "nested more than"},
		{strings.Repeat("- ", 20_000) + "a", "nested more than"},
		{strings.Repeat("? ", 20_000) + "a", "nested more than"},
		{strings.Repeat("a:\n", 20_000), "keys in one block"},
		{"[" + strings.Repeat("a,", maxTokens/2), "YAML tokens"},
		{strings.Repeat("k", 1000) + ": 1", "a key has 1000 bytes"},
		{"version: 1\ntiers: &t [*t]", "must be a mapping"},
		{formatWithLimits(MaxLimits), "aliases expand"},
		{formatWithLimits(MaxLimits + 1), "must have 1 to 32 items"},
		{"v\x00e\x00", "NUL"},
	} {
		_, err := Parse([]byte(c[0]))
		assertErrorContains(t, err, c[1])
	}
}

func TestParseAcceptsMaxRoutes(t *testing.T) {
	text := minimalPolicy + "routes:\n"
	for i := range MaxRoutes {
		text += fmt.Sprintf("- {name: r%d, match: {host: h, method: GET, path: /%d}, tenant: t, cost: 1}\n", i, i)
	}
	assertEqual(t, len(mustParse(t, text).Routes), MaxRoutes)
}

func TestCheckIdentifier(t *testing.T) {
	for _, valid := range []string{"a", "a b", "ünï/東京", strings.Repeat("x", 256)} {
		assertEqual(t, CheckIdentifier(valid), nil)
	}
	for _, invalid := range []string{"", strings.Repeat("x", 257), "a\n", "é\x00", "\x7f", "a\u0085", "a\xff"} {
		assertErrorContains(t, CheckIdentifier(invalid), "must")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{fullPolicy, Sample, minimalPolicy, `{"version": 1, "tiers": [&a {}, *a]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := Parse(text)
		reparsed, reparseErr := Parse(text)
		assertEqual(t, fmt.Sprint(reparseErr), fmt.Sprint(err))
		if err != nil {
			return
		}
		assertEqual(t, Compare(p, reparsed), []Change{})
		for l := range p.Limits() {
			if min(l.CapacityUnits, l.Refill.Units, l.Refill.PeriodMs) < 1 ||
				max(l.CapacityUnits, l.Refill.Units) > bucket.MaxUnits || l.Refill.PeriodMs > bucket.MaxPeriodMs {
				t.Errorf("accepted %+v", l)
			}
		}
	})
}
