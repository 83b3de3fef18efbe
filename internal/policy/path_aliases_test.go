package policy

import (
	"strings"
	"testing"
)

func TestAliasReachesItsRoute(t *testing.T) {
	p := mustParse(t, minimalPolicy+`routes:
  - {name: chat, match: {path: /v1/chat/completions}, cost: {api: openai_chat, default: 500}}
  - {name: draw, match: {method: POST, path: /v1/draw}, cost: 100}
  - {name: sketch, match: {path: /v1/draw.svg}, cost: 1}
  - {name: rank, match: {host: h, path: /rank}, cost: 100}
  - {name: other-host, match: {host: other, path: /v1/embed}, cost: 100}
  - {name: v1, match: {path: /v1/*}, cost: 1}
  - {name: public, match: {path: /public/*}, cost: 1}
`)
	for _, c := range []struct{ method, path, expected string }{
		{"POST", "/v1/chat/completions", "chat"},
		{"POST", "/v1/chat/completions.json", "chat v1"},
		{"POST", "/chat/completions", "- chat"},
		{"POST", "/Chat//completions.json/", "- chat"},
		{"POST", "/openai/deployments/x/chat/completions", "- chat"},
		{"POST", "/draw", "- draw"},
		{"POST", "/v1/rank", "rank v1"},
		{"POST", "/public/chat/completions", "public"},
		{"POST", "/v1/draw.svg", "sketch"},
		{"POST", "/v2/draw", "-"},
		{"POST", "/other/draw", "-"},
		{"POST", "/embed", "-"},
		{"PUT", "/draw", "-"},
		{"GET", "/chat/completions", "-"},
	} {
		actual := strings.Join(listReachableRoutes(p, Request{Method: c.method, Host: "h", URI: c.path}), " ")
		if actual != c.expected {
			t.Errorf("%s %s: actual routes %q, expected %q", c.method, c.path, actual, c.expected)
		}
	}
}

// Admission rejects a request whose routes have different limits or tenants.
func TestAliasNeverMakesRoutesConflict(t *testing.T) {
	p := mustParse(t, `version: 1
tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000, refill: 1/s}
      - {name: chat, routes: [chat], capacity: 1000, refill: 1/s}
      - {name: text, routes: [text], capacity: 1000, refill: 1/s}
      - {name: v1, routes: [v1], capacity: 1000, refill: 1/s}
routes:
  - {name: text, match: {path: /v1/completions}, cost: {api: openai_completions, default: 500}}
  - {name: chat, match: {path: /v1/chat/completions}, cost: {api: openai_chat, default: 500}}
  - {name: messages, match: {path: /v1/messages}, cost: {api: anthropic_messages, default: 500}}
  - {name: login, match: {path: /login}, cost: 1, tenant: login}
  - {name: signup, match: {path: /private/signup}, cost: 1, tenant: login}
  - {name: private, match: {path: /private/*}, cost: 1, require_identity: true}
  - {name: v1, match: {path: /v1/*}, cost: 1}
`)
	for path, expected := range map[string]string{
		"/support/tickets/7/messages":            "-",
		"/anthropic/v1/messages":                 "- messages",
		"/completions":                           "- text",
		"/chat/completions":                      "- chat",
		"/openai/deployments/x/completions":      "- text",
		"/openai/deployments/x/chat/completions": "- chat",
		"/engines/org/model/chat/completions":    "- chat",
		// The alias conflicts with the matched route, and replaces it.
		"/login.php":                "login",
		"//login.php":               "login",
		"/v2/login":                 "login",
		"/v1/chat/completions.json": "chat",
		// The alias is ignored, because it would bypass the matched route's require_identity or limits.
		"/private/signup.php": "private",
		"/v1/login":           "v1",
	} {
		actual := strings.Join(listReachableRoutes(p, Request{Method: "POST", Host: "h", URI: path}), " ")
		if actual != expected {
			t.Errorf("%s: actual routes %q, expected %q", path, actual, expected)
		}
	}
}
