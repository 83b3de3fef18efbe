package policy

import (
	"fmt"
	"strings"
	"testing"
)

func parseAndValidate(text string) (*Policy, error) {
	p, err := Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return p, p.Validate()
}

func formatRoutePolicy(path string) string {
	return minimalPolicy + fmt.Sprintf("routes:\n- {name: r, match: {path: %q}, cost: 9}\n", path)
}

func matchRoute(p *Policy, path string) string {
	return strings.Join(listReachableRoutes(p, Request{Method: "GET", Host: "h", URI: path}), " ")
}

func TestPlaceholdersMatch(t *testing.T) {
	oneSegment := map[string]string{"/files/a": "r", "/files": "-", "/files/a/b": "-"}
	rest := map[string]string{"/files/a": "r", "/files/a/b": "r", "/other": "-"}
	for path, expectedRoutes := range map[string]map[string]string{
		"/files/:id": oneSegment, "/files/:fileId": oneSegment, "/files/<id>": oneSegment,
		"/files/<int:id>": oneSegment,
		"/files/[id]":     oneSegment, "/files/{file_id}": oneSegment,
		"/files/<path:rest>": rest, "/files/[...rest]": rest, "/files/[[...rest]]": rest, "/files/:rest+": rest,
		"/files/:id/content": {"/files/a/content": "r", "/files/a/other": "-"},
		"/models/x:generateContent": {
			"/models/x:generateContent": "r", "/models/x:countTokens": "-", "/models/xy": "-",
		},
		"/odata/$batch": {"/odata/$batch": "r", "/odata/x": "-"},
	} {
		p, err := parseAndValidate(formatRoutePolicy(path))
		if err != nil {
			t.Errorf("%s: %v", path, err)
			continue
		}
		assertEqual(t, p.MinLevel == 2, strings.Contains(path, "{"))
		for request, expected := range expectedRoutes {
			if actual := matchRoute(p, request); actual != expected {
				t.Errorf("%s under %s: actual route %q, expected %q", request, path, actual, expected)
			}
		}
	}
}

func TestUnsupportedPatternSyntaxIsRejectedWithSuggestion(t *testing.T) {
	for path, suggestion := range map[string]string{
		"/files/{id:[0-9]+}": "/files/*", "/files/*rest": "/files/*", "/files/**": "/files/*",
		"/files/{rest...}": "/files/*",
		"/files/:id.json":  "/files/*", "/files/file-<id>/x": "/files/*/x", "/files/[0-9]+": "/files/*",
		"/files/(.+)": "/files/*",
		"/files/:id?": "/files/*", `/files/\d+/`: "/files/*", "/files/a(.:format)": "/files/*", "/files/.*": "/files/*",
		"/files/<path:rest>/x": "/files/*/x", "/files/{id}/*rest": "/files/*/*", "/files/a$": "/files/*",
		"/models/{model}:generateContent": "/models/*", "/models/:model:generateContent": "/models/*",
	} {
		_, err := parseAndValidate(formatRoutePolicy(path))
		assertErrorContains(t, err, "line 4: routes[0].match.path", "write "+suggestion+" ")
	}
	// Level 1 accepted this path, so a stored policy with it must remain parseable.
	assertEqual(t, mustParse(t, formatRoutePolicy("/files/:id.json")).MinLevel, 1)
	for _, host := range []string{":sub.example", "{sub}.example", "<sub>.example", "*.example", "[sub]"} {
		_, err := Parse(fmt.Appendf(nil, "%sroutes: [{name: r, match: {host: %q}, cost: 1}]", minimalPolicy, host))
		assertErrorContains(t, err, "omit host to match all")
	}
}

func TestPlaceholdersRankAsWildcards(t *testing.T) {
	text := formatRoutePolicy("/files/:id") + "- {name: below, match: {path: /files/*}, cost: 1}\n" +
		"- {name: literal, match: {method: ANY, path: /files/new}, cost: 1}\n"
	p := must(parseAndValidate(text))
	for path, expected := range map[string]string{"/files/new": "literal", "/files/a": "r", "/files/a/b": "below"} {
		assertEqual(t, matchRoute(p, path), expected)
	}
	_, err := parseAndValidate(text + "- {name: copy, match: {path: /files/<name>}, cost: 1}\n")
	assertErrorContains(t, err, `same requests as route "r"`)
}

func TestWildcardCallersAreRejectedInRules(t *testing.T) {
	_, err := ValidateRule([]byte(`{name: r, match: {tenants: ["*"]}, limit: {capacity: 1, refill: 1/s}}`))
	assertErrorContains(t, err, "not a wildcard")
}

func TestDefaultCostMustFitPerModelLimits(t *testing.T) {
	text := strings.Replace(formatRoutePolicy("/chat"), "1/s}",
		"1/s}, {name: big, models: [m], capacity: 8, refill: 1/s}", 1)
	assertErrorContains(t, mustParse(t, text).Validate(), "line 4: routes[0]", `limit "big" has capacity 8`,
		"model is unknown")
}

func TestPastedCharactersAreReported(t *testing.T) {
	for _, c := range []struct {
		old, replacement string
		line             int
		character        string
	}{
		{"      api: openai_chat", strings.Repeat("\u00a0", 6) + "api: openai_chat", 26, "U+00A0 (no-break space)"},
		{"version: 7", "version:\u202f7", 2, "U+202F (narrow no-break space)"},
		{"version: 7", "version\uff1a 7", 2, "U+FF1A (fullwidth colon)"},
		{"version: 7", "\ufeffversion: 7", 2, "U+FEFF"},
		{"  - name: free", "  \u2013 name: free", 7, "U+2013 (en dash)"},
		// These are valid YAML, with a value that no request has.
		{"démo", "démo\u00a0", 23, "U+00A0"},
		{"démo", "\"dé\u200bmo\"", 23, "U+200B (zero width space)"},
		{"[gpt-large]", "[\u201cgpt-large\u201d]", 16, "U+201C (left double quotation mark)"},
		{"[gpt-large]", "[\"gpt\u2011large\"]", 16, "U+2011 (non-breaking hyphen)"},
		{"/v1/chat/completions", "/v1/chat/comple\u00adtions", 22, "U+00AD (soft hyphen)"},
	} {
		_, err := parseAndValidate(editFullPolicy(t, c.old, c.replacement))
		assertErrorContains(t, err, fmt.Sprintf("line %d: column", c.line), c.character)
	}
	assertEqual(t, mustParse(t, editFullPolicy(t, "démo", "démo\u00a0")).MinLevel, 1)
	_, err := ValidateRule([]byte("name: r\nmatch: {models: [\u2018m\u2019]}\nlimit: {capacity: 1, refill: 1/s}"))
	assertErrorContains(t, err, "line 2: column 18", "U+2018")
}

func TestIntendedCharactersAreAccepted(t *testing.T) {
	for _, tenant := range []string{
		"demo # \u201cnote\u201d\u00a0\u2013 it's fine", "\"O\u2019Brien \u2013 EU\"", `"a\u00a0b"`, "東京",
	} {
		_, err := parseAndValidate(editFullPolicy(t, "démo", tenant))
		assertEqual(t, err, nil)
	}
}

func TestOtherPasteErrorsAreReported(t *testing.T) {
	for text, expected := range map[string]string{
		"```yaml\n" + minimalPolicy + "```\n":              "line 1: a Markdown code fence",
		"// note\n{\n  \"version\": 1\n}":                  "line 1: a comment must start with #",
		editFullPolicy(t, "[gpt-large]", `["gpt-large "]`): "trailing spaces",
		editFullPolicy(t, "[gpt-large]", "[\uff47pt]"):     "fullwidth latin small letter g",
	} {
		_, err := parseAndValidate(text)
		assertErrorContains(t, err, expected)
	}
	_, err := ValidateRule([]byte(`{name: r, match: {models: [" m"]}, limit: {capacity: 1, refill: 1/s}}`))
	assertErrorContains(t, err, "trailing spaces")
}

func TestWeightsWithExponents(t *testing.T) {
	for text, expected := range map[string]Weight{"2.5e-1": 250, "25E-02": 250, "1e3": 1_000_000} {
		p := mustParse(t, editFullPolicy(t, "0.25", text))
		assertEqual(t, p.Route("chat").CostRule.InputWeight, expected)
		assertEqual(t, p.MinLevel, 2)
	}
	for _, text := range []string{"1e-4", "1e7", `"1e3"`, "0e0"} {
		_, err := Parse([]byte(editFullPolicy(t, "0.25", text)))
		assertErrorContains(t, err, "from 0.001")
	}
}
