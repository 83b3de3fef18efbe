package policy

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

const routedPolicy = minimalPolicy + `
exempt_preflights: true
routes:
  - {name: v1, match: {path: /v1/*}, cost: 1}
  - {name: chat, match: {method: POST, path: /v1/chat/completions}, cost: 500}
  - {name: files, match: {method: GET, path: /v1/files/*}, cost: 9}
  - {name: deployed, match: {path: /v1/*/chat}, cost: 400}
  - {name: public, match: {path: /public/*}, cost: 1}
  - {name: draw-a, match: {host: a.example.com, path: /draw}, cost: 100}
  - {name: draw-b, match: {host: b.example.com, path: /draw}, cost: 2}
  - {name: draw-6, match: {host: "[::1]", path: /draw}, cost: 2}
  - {name: by-name, cost: 900}
`

// listReachableRoutes returns the sorted names of the reachable routes, with "-" for Unmatched.
func listReachableRoutes(p *Policy, request Request) []string {
	var names []string
	for _, route := range p.FindReachableRoutes(request) {
		names = append(names, max(route.Name, "-"))
	}
	slices.Sort(names)
	return names
}

func TestFindReachableRoutes(t *testing.T) {
	p := mustParse(t, routedPolicy)
	const all = "- chat deployed draw-6 draw-a draw-b files public v1"
	for _, c := range [][4]string{
		{"POST", "h", "/v1/chat/completions", "chat"},
		{"post", "h", "/v1/chat/completions?x=/../../../public/a", "chat"},
		{"POST", "h", "https://h/v1/chat/completions", "chat"},
		{"GET", "h", "/v1/chat/completions", "v1"},
		{"GET", "h", "/v1", "v1"},
		{"GET", "h", "/v1x", "-"},
		{"GET", "h", "/", "-"},
		{"GET", "h", "/v1/files/File-1/a%20b", "files"},
		{"HEAD", "h", "/v1/files/1", "files v1"},
		{"GET", "h", "/v1/gpt/chat", "deployed"},
		{"GET", "h", "/v1/files/chat", "files"},
		{"GET", "h", "/v1/files/../../public/a", "files public"},
		{"GET", "A.Example.COM.:8443", "/draw", "draw-a"},
		{"GET", "b.example.com", "/draw", "draw-b"},
		{"GET", "[0:0::1]:80", "/draw", "draw-6"},
		{"GET", "b.example.com, a.example.com", "/draw", "draw-a draw-b"},
		{"GET", "b.example.com", "http://u@a.example.com/draw", "draw-a draw-b"},
		{"GET", "unknown.example.com", "/draw", "- draw-6 draw-a draw-b"},
		{"", "h", "/public/a", all},
		{"GET", "h", "", all},
		{"GET", "h", "/public/%2525252541", "public"},
		{"GET", "h", "/public/%2525252541" + strings.Repeat("a", maxPathBytes-100), all},
		{"GET", "h", "/public/" + strings.Repeat("a", maxPathBytes), all},
		{"GET", "h", "/public/%" + strings.Repeat("25", 2*maxVariants), all},
	} {
		actual := strings.Join(listReachableRoutes(p, Request{Method: c[0], Host: c[1], URI: c[2]}), " ")
		if actual != c[3] {
			t.Errorf("%.80q reaches %q", c, actual)
		}
	}
	overridden := Request{"GET", "h", "/v1/chat/completions", http.Header{"X-Http-Method-Override": {"post"}}}
	assertEqual(t, listReachableRoutes(p, overridden), []string{"chat", "v1"})
}

var chatPathVariants = []string{
	"//v1//chat///completions", "/v1/chat/completions/", "/v1/chat/completions/.", "/v1/./chat/completions",
	"/public/../v1/chat/completions", "/../v1/chat/completions", "/public/%2e%2E/v1/chat/completions",
	"/public/..%2fv1/chat/completions", "/public/%252e%252e/v1/chat/completions", "/public/..;/v1/chat/completions",
	"/public//../v1/chat/completions", "/v1/chat//../completions", "/v1/chat/a%2fb/%2e%2e/completions",
	"/v1/%63hat/completions", "/v1%2Fchat%2Fcompletions", "/V1/Chat/COMPLETIONS/", "/v1/chat/completion%C5%BF",
	"/v1/chat/complet%C4%B1ons", `/v1\chat\completions`, "/v1;a=b/chat/completions;c", "/v1/chat/completions#a",
	"/v1/chat/completions%3Fa", "/v1/chat/completions%00a", "/v1/chat/completions%20", "/v1/ch\tat/completions",
	"//host/v1/chat/completions", "v1/chat/completions",
}

func TestPathVariantsReachTheirRoute(t *testing.T) {
	p := mustParse(t, routedPolicy)
	for _, uri := range chatPathVariants {
		actual := listReachableRoutes(p, Request{Method: "POST", Host: "h", URI: uri})
		if !slices.Contains(actual, "chat") || slices.Contains(actual, "files") {
			t.Errorf("%q reaches %q", uri, actual)
		}
	}
}

func TestPatternsWithUppercaseOrTrailingSlash(t *testing.T) {
	p := mustParse(t,
		minimalPolicy+"routes: [{name: r, match: {path: /Run/}, cost: 1}, {name: root, match: {path: /}, cost: 1}]")
	for uri, expected := range map[string][]string{"/Run/": {"r"}, "/run": {"-", "r"}, "/": {"root"}} {
		assertEqual(t, listReachableRoutes(p, Request{Method: "GET", URI: uri}), expected)
	}
}

func TestOnlyPreflightsWithoutCredentialsOrBodyAreExempt(t *testing.T) {
	newPreflight := func() Request {
		return Request{
			"OPTIONS",
			"h",
			"/v1/chat/completions",
			http.Header{"Origin": {"https://a.example"}, "Access-Control-Request-Method": {"POST"}},
		}
	}
	p := mustParse(t, fullPolicy)
	assertEqual(t, p.IsExemptPreflight(newPreflight()), true)
	assertEqual(t, mustParse(t, minimalPolicy).IsExemptPreflight(newPreflight()), false)
	post := newPreflight()
	post.Method = "POST"
	assertEqual(t, p.IsExemptPreflight(post), false)
	for name, values := range map[string][]string{
		"Origin": nil, "Access-Control-Request-Method": nil, "Authorization": {"Bearer a"}, "Cookie": {"a=b"},
		"X-Api-Key":      {"a"},
		bodyLengthHeader: {"chunked"}, "X-Token": {"a"}, "Content-Length": {"2"}, "Transfer-Encoding": {"chunked"},
		"X-Http-Method-Override": {"POST"},
	} {
		request := newPreflight()
		request.Header[name] = values
		if p.IsExemptPreflight(request) {
			t.Errorf("exempt with %s: %q", name, values)
		}
	}
}

// net/url and path.Clean act as an independent backend.
func FuzzFindReachableRoutes(f *testing.F) {
	p := mustParse(f, routedPolicy)
	for _, uri := range chatPathVariants {
		f.Add("a.example.com:80", uri)
	}
	f.Fuzz(func(t *testing.T, host, uri string) {
		actual := listReachableRoutes(p, Request{Method: "POST", Host: host, URI: uri})
		parsed, err := url.ParseRequestURI(uri)
		isChat := err == nil && strings.EqualFold(path.Clean(parsed.Path), "/v1/chat/completions")
		if len(actual) == 0 || isChat && !slices.Contains(actual, "chat") {
			t.Errorf("%q reaches %q", uri, actual)
		}
	})
}

func BenchmarkFindReachableRoutes(b *testing.B) {
	p := mustParse(b, routedPolicy)
	for b.Loop() {
		p.FindReachableRoutes(Request{Method: "POST", Host: "a.example.com", URI: "/v1/chat/completions"})
	}
}
